/** What has been made of each object. Messages nearly always bring the last one again, which is found at once. */
export class Memo<Given extends object, Made> {
  readonly #make: (given: Given) => Made
  readonly #all = new WeakMap<Given, Made>()
  #lastGiven: Given | undefined
  #lastMade: Made | undefined

  constructor(make: (given: Given) => Made) {
    this.#make = make
  }

  of(given: Given): Made {
    if (given !== this.#lastGiven) {
      if (!this.#all.has(given)) this.#all.set(given, this.#make(given))
      this.#lastGiven = given
      this.#lastMade = this.#all.get(given)
    }
    return this.#lastMade as Made
  }
}
