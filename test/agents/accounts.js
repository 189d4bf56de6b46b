import { createHash } from "node:crypto";
import { defineAgent, defineSkill } from "a2a-warden";

/** Shows the digest of the token that it got, since the token itself would be redacted. */
const read = defineSkill({
  id: "read",
  name: "Read my files",
  description: "Uses the caller's drive.",
  targets: () => [],
  async run(_text, task) {
    const drive = await task.connection("drive");
    const use = async () =>
      createHash("sha256")
        .update(await drive.token())
        .digest("hex");
    await task.artifact("digest", await task.step("use", use));
  },
});

export default defineAgent({ name: "Files", description: "Reads files.", version: "1", skills: [read] });
