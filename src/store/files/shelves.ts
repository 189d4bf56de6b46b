import { unavailable } from "../../core/errors.js";
import type { Driver } from "../driver.js";
import { DatabaseShelf } from "./database-shelf.js";
import { loadS3 } from "./load-s3.js";
import type { S3Location } from "./s3-location.js";
import type { Shelf } from "./shelf.js";

/** The shelf for new files, and those of files that were written under an earlier `files` setting. */
export interface Shelves {
  readonly current: Shelf;
  /** About how much memory one upload takes. */
  readonly uploadBytes: number;
  at(place: string): Shelf;
  close(): void;
}

export async function openShelves(driver: Pick<Driver, "db" | "writeBulk">, s3?: S3Location): Promise<Shelves> {
  const database = new DatabaseShelf(driver);
  if (!s3) {
    const at = (place: string): Shelf => {
      if (place === database.place) return database;
      throw unavailable("The file is in a bucket, and the server's `files` setting is missing");
    };
    return { current: database, uploadBytes: 2 * 1024 * 1024, at, close: () => {} };
  }
  const { openS3, S3Shelf, partBytes } = await loadS3();
  const client = openS3(s3);
  const at = (place: string): Shelf => (place === database.place ? database : new S3Shelf(client, place));
  return { current: at(s3.place), uploadBytes: 2 * partBytes, at, close: () => client.destroy() };
}
