/**
 * Loads the code for S3. This is a file of its own, so that no public declaration refers to the optional package's
 * types.
 */
export function loadS3(): Promise<typeof import("./s3-shelf.js")> {
  return import("./s3-shelf.js").catch((error) => {
    if (error?.code !== "ERR_MODULE_NOT_FOUND") throw error;
    throw new Error("`files` needs the optional package @aws-sdk/client-s3. Install it beside a2a-warden.");
  });
}
