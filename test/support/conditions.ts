/** Random conditions over a world small enough to try whole, and a second reading of them that shares no code with ours. */
import fc from "fast-check";

const pick = <T>(...values: T[]) => fc.constantFrom(...values);
export const dates = ["2030-01-01", "2031-01-01"];

/** Each family has the conditions to choose from, and values that cover every case of them. */
export const families = {
  amounts: {
    conditions: [
      "amount > 10",
      "amount >= 10",
      "amount <= 20",
      "amount < 20",
      "amount = 20",
      "amount != 10",
      "amount = big",
    ],
    situations: [5, 10, 15, 20, 25, "BIG", "small", [10], undefined].map((amount) => ({ attributes: { amount } })),
  },
  owners: {
    conditions: ["owner = user", "owner != user", "owner = user:corp/sam", "owner != user:corp/kim", "payer = user"],
    situations: ["user:corp/sam", "user:corp/KIM", "user:corp/lee", "nobody", undefined].flatMap((owner) =>
      ["user:corp/sam", "user:corp/kim", "user:corp/lee", undefined].map((payer) => ({ attributes: { owner, payer } })),
    ),
  },
  claims: {
    conditions: ["team = claim:team", "team != claim:team", "team = hr", "desk = claim:team", "desk != hr"],
    situations: ["hr", "it", 1, undefined].flatMap((team) =>
      ["hr", "it", undefined].flatMap((desk) =>
        ["HR", "it", 1, null].map((own) => ({ attributes: { team, desk }, claims: { team: own } })),
      ),
    ),
  },
  holdings: {
    conditions: ["holds web/*", "holds web/news/*", "holds crm/1", "holds mid", "holds high", "holds low"],
    situations: [[], ["web/a"], ["WEB/a"], ["web/news/a"], ["crm/1"], ["web/a", "crm/1"], ["x/1"]].flatMap(
      (resources) =>
        (resources.length > 0 ? ["low", "mid", "high"] : ["low"]).map((classification) => ({
          holds: resources.map((resource) => ({ resource, classification })),
        })),
    ),
  },
  times: {
    conditions: dates.flatMap((date) => [`now < ${date}`, `now >= ${date}`]),
    situations: ["2029-12-31T23:59:59Z", ...dates].map((time) => ({ time })),
  },
} as Record<string, { conditions: string[]; situations: any[] }>;

export const situationsOf = (names: string[]) =>
  names.reduce<any[]>(
    (all, name) =>
      all.flatMap((one) =>
        families[name].situations.map((other) => ({
          ...one,
          ...other,
          attributes: { ...one.attributes, ...other.attributes },
        })),
      ),
    [{}],
  );

/** The end of a row: nothing, or a `when` column. */
export const randomWhen = (names: string[]) =>
  fc
    .array(pick(...names.flatMap((name) => families[name].conditions)), { maxLength: 2 })
    .map((clauses) => (clauses.length > 0 ? `, ${clauses.join(" and ")}` : ""));

/** Reads a condition, or a test in a range of a diff. Returns undefined if it cannot be judged. */
export function read(
  test: string,
  { attributes = {}, claims = {}, holds = [], time, user }: any,
  options: { chain: string[]; anySpelling: boolean },
) {
  const [name, operator, word] = test.split(" ");
  if (name === "not") return !read(test.slice(4), { holds }, options);
  if (name === "now") return Date.parse(time) < Date.parse(word) === (operator === "<");
  if (name === "holds") {
    const chain = /order (.*)\)/.exec(test)?.[1].split(", ") ?? options.chain;
    if (chain.includes(operator))
      return holds.some(({ classification }) => chain.indexOf(classification) >= chain.indexOf(operator));
    const folds = test.includes("any spelling") || (options.anySpelling && !test.includes("as spelled"));
    const pattern = new RegExp(`^${operator.replace("*", ".*")}$`, folds ? "i" : "");
    return holds.some(({ resource }) => pattern.test(resource));
  }
  const value = attributes[name];
  if (operator === "is") return (typeof value === (test.endsWith("text") ? "string" : "number")) === (word !== "not");
  const last = test.split(" ").at(-1) as string;
  const other =
    last === "user" ? user : last.startsWith("claim:") ? claims[last.slice(6)] : /^\d/.test(last) ? Number(last) : last;
  const isComparable = ["string", "number"].includes(typeof value) && typeof value === typeof other;
  if (operator === "cannot") return !isComparable;
  if (!isComparable) return undefined;
  const [a, b] = [value, other].map((each) => each.toLowerCase?.() ?? each);
  return { "=": a === b, "!=": a !== b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b }[operator];
}
