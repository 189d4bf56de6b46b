/** Gives artifacts names that differ. The second one called `chart` becomes `chart (2)`. */
export class UniqueNames {
  /** The last number that was tried for each name that has been given out. */
  readonly #counts = new Map<string, number>();

  /** `isTaken` tells of names that are in use elsewhere. */
  take(wanted: string, isTaken: (name: string) => boolean = () => false): string {
    let name = wanted;
    let count = this.#counts.get(wanted) ?? 1;
    while (this.#counts.has(name) || isTaken(name)) name = `${wanted} (${++count})`;
    this.#counts.set(name, 1).set(wanted, count);
    return name;
  }
}
