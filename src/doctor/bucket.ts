import { withTimeout } from "../core/time/patient-timeout.js";
import { loadS3 } from "../store/files/load-s3.js";
import type { S3Location } from "../store/files/s3-location.js";
import { type CheckResult, ok, runCheck } from "./result.js";

const answerMs = 10_000;

/** Checks that the bucket for files answers to the server's credentials. It writes nothing. */
export function checkBucket(location: S3Location): Promise<CheckResult[]> {
  const work = async (): Promise<CheckResult[]> => {
    const { openS3, S3Shelf } = await loadS3();
    const client = openS3(location);
    const late = (): never => {
      throw new Error("The bucket did not answer in time");
    };
    await withTimeout(new S3Shelf(client, location.place).probe(), answerMs, late).finally(() => client.destroy());
    return [ok("files", `${location.place} answers`)];
  };
  return runCheck("files", work, "Check the bucket, region and endpoint in `files`, and the AWS_… credentials.", [
    [/optional package/, "Run npm install @aws-sdk/client-s3."],
  ]);
}
