/** Something wrong in a file that a user wrote. */
export interface Problem {
  readonly file: string;
  readonly line?: number;
  readonly message: string;
}

export function describeProblem({ file, line, message }: Problem): string {
  return line === undefined ? `${file}: ${message}` : `${file}:${line}: ${message}`;
}

/** A file that cannot be used, with every problem found in it. */
export class FileError extends Error {
  override readonly name: string = "FileError";
  readonly problems: readonly Problem[];

  constructor(problems: readonly Problem[]) {
    super(problems.map(describeProblem).join("\n"));
    this.problems = problems;
  }
}

/** Builds the error for a single problem that concerns the whole file and not one line. */
export function unusableFile(file: string, message: string): FileError {
  return new FileError([{ file, message }]);
}
