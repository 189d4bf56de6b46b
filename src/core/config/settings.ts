import { z } from "zod";

/** The schema of a path in a settings file. It resolves the path against that file's folder. */
export type PathSchema = z.ZodType<string, string>;

/** Sets the error message for a value of the wrong type. A missing key keeps `readYaml`'s message, "is required". */
export function wrongType(message: string): { error: z.core.$ZodErrorMap } {
  return { error: ({ input }) => (input === undefined ? undefined : message) };
}

/** A string in a YAML file. The error suggests quotes, because YAML reads `1.0` as a number and `true` as a boolean. */
export const yamlText = z.string(wrongType("must be text; put it in quotes"));

/** Numbers and flags are also accepted as strings, because they may come from environment variables. */
export const positiveNumber = z
  .union(
    [
      z.number(),
      z
        .string()
        .regex(/^\d+(\.\d+)?$/)
        .transform(Number),
    ],
    { error: "must be a number" },
  )
  .pipe(z.number().positive());
export const flag = z.union([z.boolean(), z.stringbool({ truthy: ["true"], falsy: ["false"] })], {
  error: "must be true or false",
});
