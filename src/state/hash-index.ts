const SMALLEST_CAPACITY = 64

/**
 * An open-addressing table from 32-bit hashes to addresses, off the JS heap. It holds no keys, so the caller walks
 * the places for a hash and compares keys itself. The address 0 means an empty place.
 */
export class HashIndex {
  /** Pairs of a hash and an address. A place is the index of a pair's hash. */
  #pairs = new Int32Array(2 * SMALLEST_CAPACITY)
  #mask = 2 * SMALLEST_CAPACITY - 1
  #count = 0
  /** Means nothing: storing it keeps the compiler from removing reads that only fetch memory. */
  warmth = 0

  get count(): number {
    return this.#count
  }

  get sizeBytes(): number {
    return this.#pairs.byteLength
  }

  firstPlace(hash: number): number {
    return (hash << 1) & this.#mask
  }

  nextPlace(place: number): number {
    return (place + 2) & this.#mask
  }

  hashAt(place: number): number {
    return this.#pairs[place]
  }

  addressAt(place: number): number {
    return this.#pairs[place + 1]
  }

  /** Replaces the first hashes by the addresses that they probably lead to, and gives how many there are. */
  likelyAddresses(hashes: Int32Array, count: number): number {
    const pairs = this.#pairs
    const mask = this.#mask
    let sum = 0
    for (let i = 0; i < count; i++) sum ^= pairs[(hashes[i] << 1) & mask]
    this.warmth = sum
    let found = 0
    for (let i = 0; i < count; i++) {
      const hash = hashes[i]
      let place = (hash << 1) & mask
      while (pairs[place] !== hash && pairs[place + 1] !== 0) place = (place + 2) & mask
      if (pairs[place + 1] !== 0) hashes[found++] = pairs[place + 1]
    }
    return found
  }

  insert(hash: number, address: number): void {
    if (++this.#count * 8 > this.#pairs.length * 3) this.#resize(this.#pairs.length * 2)
    this.#put(hash, address)
  }

  /** Keeps its room for the next addresses, unless the last ones left most of it unused. */
  clear(): void {
    const length = this.#pairs.length > 64 * Math.max(this.#count, SMALLEST_CAPACITY) ? 2 * SMALLEST_CAPACITY : 0
    this.#pairs = length > 0 ? new Int32Array(length) : this.#pairs.fill(0)
    this.#mask = this.#pairs.length - 1
    this.#count = 0
  }

  move(hash: number, from: number, to: number): void {
    this.#pairs[this.#placeOf(hash, from) + 1] = to
  }

  /** Shifts later pairs back into the gap, so that no marker of the removal slows later searches. */
  remove(hash: number, address: number): void {
    const pairs = this.#pairs
    const mask = this.#mask
    let gap = this.#placeOf(hash, address)
    for (let place = (gap + 2) & mask; pairs[place + 1] !== 0; place = (place + 2) & mask) {
      if (((place - (pairs[place] << 1)) & mask) < ((place - gap) & mask)) continue
      pairs[gap] = pairs[place]
      pairs[gap + 1] = pairs[place + 1]
      gap = place
    }
    pairs[gap + 1] = 0
    this.#count--
    if (this.#count * 16 < pairs.length && pairs.length > 2 * SMALLEST_CAPACITY) this.#resize(pairs.length / 2)
  }

  #placeOf(hash: number, address: number): number {
    let place = this.firstPlace(hash)
    while (this.#pairs[place + 1] !== address) {
      if (this.#pairs[place + 1] === 0) throw new Error('a cached record is missing from the index')
      place = this.nextPlace(place)
    }
    return place
  }

  #put(hash: number, address: number): void {
    const pairs = this.#pairs
    let place = this.firstPlace(hash)
    while (pairs[place + 1] !== 0) place = this.nextPlace(place)
    pairs[place] = hash
    pairs[place + 1] = address
  }

  #resize(length: number): void {
    const old = this.#pairs
    this.#pairs = new Int32Array(length)
    this.#mask = length - 1
    for (let place = 0; place < old.length; place += 2) if (old[place + 1] !== 0) this.#put(old[place], old[place + 1])
  }
}
