# Every caller is tried against every skill and target. What `expect` does not list must be denied.
callers:
  sales: &sales
    tenant: acme
    workload: workload:spiffe://acme.test/sales
    user: user:corp/sam
    groups: [group:corp/sales]
  sales with the scope: { <<: *sales, proofs: [scope:contracts.confidential] }
  sales with scope and approval: { <<: *sales, proofs: [scope:contracts.confidential, approval:counsel] }
  sales and HR: { <<: *sales, groups: [group:corp/sales, group:corp/hr] }
  sales through the portal: { <<: *sales, workload: "workload:spiffe://acme.test/portal" }
  counsel: &counsel
    tenant: acme
    workload: workload:spiffe://acme.test/portal
    user: user:corp/cleo
    groups: [group:corp/counsel]
  operator: { <<: *counsel, user: "user:corp/otto", groups: [group:corp/operations] }
  sales at the console: { <<: *sales, workload: "workload:console" }
  counsel at the console: { <<: *counsel, workload: "workload:console" }
  no group: { <<: *sales, groups: [], proofs: [scope:contracts.confidential, approval:counsel] }

skills: [review-contract, review-draft, list-contracts]

targets:
  nda: { resource: contracts/nda, action: read, classification: internal }
  supply: { resource: contracts/supply, action: read, classification: confidential }
  merger: { resource: contracts/merger, action: read, classification: restricted }
  employment: { resource: contracts/hr/employment, action: read, classification: internal }
  editing a contract: { resource: contracts/nda, action: write, classification: public }
  playbook: { resource: playbook/fallbacks, action: read, classification: confidential }
  reading tasks: { resource: tasks/review-contract, action: read, classification: public }
  canceling tasks: { resource: tasks/review-contract, action: cancel, classification: public }
  searching decisions: { resource: decisions, action: audit, classification: public }

expect:
  sales: &usual
    review-contract: allow
    review-draft: allow
    list-contracts: allow
    nda: allow
    supply: { needs: [scope:contracts.confidential] }
    merger: { needs: [scope:contracts.confidential, approval:counsel] }
    playbook: { needs: [approval:counsel] }
  sales with the scope: { <<: *usual, supply: allow, merger: { needs: [approval:counsel] } }
  sales with scope and approval: { <<: *usual, supply: allow, merger: allow, playbook: allow }
  sales and HR: { <<: *usual, employment: allow }
  counsel: { <<: *usual, playbook: allow }
  sales at the console:
    nda: allow
    supply: { needs: [scope:contracts.confidential] }
    merger: { needs: [scope:contracts.confidential, approval:counsel] }
    playbook: { needs: [approval:counsel] }
  counsel at the console: { <<: *usual, playbook: allow, searching decisions: allow }
  operator: { reading tasks: allow, canceling tasks: allow }
