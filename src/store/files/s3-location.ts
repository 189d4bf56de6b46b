import { z } from "zod";

/** The `files` setting: `s3://bucket/prefix`, optionally with `?endpoint=…` and `region=…`. */
export interface S3Location {
  /** `s3://bucket/prefix`, without a slash at its end. */
  readonly place: string;
  readonly endpoint?: string;
  readonly region?: string;
}

const form = /^(s3:\/\/[a-z\d][a-z\d.-]+(?:\/[\w.=+-]+)*)\/?(?:\?(.+))?$/;

const options = z.strictObject({
  endpoint: z.url({ protocol: /^https?$/ }).optional(),
  region: z.string().min(1).optional(),
});

export const s3LocationSchema: z.ZodType<S3Location, string> = z.string().transform((text, context) => {
  const [, place, query] = form.exec(text) ?? [];
  const { data } = options.safeParse(Object.fromEntries(new URLSearchParams(query)));
  if (place && data) return { place, ...data };
  context.addIssue({
    code: "custom",
    message: "must be s3://bucket/prefix, optionally with ?endpoint=URL&region=NAME",
  });
  return z.NEVER;
});
