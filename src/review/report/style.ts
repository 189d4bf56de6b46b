export const style = `
:root { color-scheme: light dark; --line: light-dark(#d5d9e0, #3a414d); --dim: light-dark(#566070, #a3adbb);
  --panel: light-dark(#f5f6f8, #20242b); --allow: light-dark(#dcf3e1, #17391f); --needs: light-dark(#fff1cc, #453710); }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 78rem; margin: 2rem auto; padding: 0 1.25rem; }
h1 { margin-bottom: .25rem; }
h2 { margin-top: 2.5rem; border-bottom: 2px solid var(--line); }
h3 { margin: 0; }
h4 { margin: 1.25rem 0 .25rem; }
code, pre { font: .88em ui-monospace, monospace; overflow-wrap: break-word; }
pre { white-space: pre-wrap; margin: .25rem 0; }
nav a { margin-right: 1rem; }
dl { display: grid; grid-template-columns: 10rem minmax(0, 1fr); gap: .25rem 1rem; }
dt, .dim, .deny { color: var(--dim); }
dd { margin: 0; }
dd ul { margin: 0; padding: 0; list-style: none; }
article { border: 1px solid var(--line); border-radius: 6px; padding: 1rem 1.25rem; margin: 1rem 0; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; margin: .5rem 0; }
th, td { border: 1px solid var(--line); padding: .35rem .6rem; text-align: left; vertical-align: top; }
@media (min-width: 40rem) { td { min-width: 3rem; } td code { overflow-wrap: anywhere; } }
th { background: var(--panel); }
.allow { background: var(--allow); }
.needs { background: var(--needs); }
summary { cursor: pointer; color: var(--dim); }
.sign dd { border-bottom: 1px solid var(--dim); height: 2rem; max-width: 28rem; }
.sign dt { align-self: end; }
@media (max-width: 40rem) { dl { grid-template-columns: minmax(0, 1fr); } }
@media print {
  body { font-size: 10px; max-width: none; print-color-adjust: exact; }
  nav { display: none; }
  tr, .sign { break-inside: avoid; }
  .scroll { overflow: visible; }
}
`;
