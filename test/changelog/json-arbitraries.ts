import fc from 'fast-check'

export const SEEDED = { seed: 20270102, numRuns: 1000 }

/** A JSON value whose numbers are exact: `digits` x 10^`power`. */
export type Model = null | boolean | string | { digits: bigint; power: number } | Model[] | Map<string, Model>

export const text = fc.oneof(
  fc.string({ maxLength: 12 }),
  fc.string({ unit: 'binary', maxLength: 6 }),
  fc.string({ unit: fc.constantFrom('a', '"', '\\', '\0', '\n', '/', 'é', '\ud83d', '\ude00', '\x7f'), maxLength: 9 }),
  fc.constantFrom('__proto__', 'constructor', 'id', ''),
)

export const number = fc
  .record({
    digits: fc.oneof(fc.bigInt(-120n, 120n), fc.bigInt(-(10n ** 30n), 10n ** 30n)),
    power: fc.oneof(fc.integer({ min: -4, max: 4 }), fc.integer({ min: -400, max: 400 })),
  })
  .map(({ digits, power }) => {
    for (; digits !== 0n && digits % 10n === 0n; power++) digits /= 10n
    return { digits, power: digits === 0n ? 0 : power }
  })

export const scalar = fc.oneof(fc.constantFrom(null, true, false), text, number)

const fieldsOf = (values: fc.Arbitrary<Model>) =>
  fc.uniqueArray(fc.tuple(text, values), { selector: ([name]) => name, maxLength: 5 }).map((fields) => new Map(fields))

export const value: fc.Arbitrary<Model> = fc.letrec<{ value: Model }>((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, scalar, scalar, fc.array(tie('value'), { maxLength: 4 }), fieldsOf(tie('value'))),
})).value

export const row = fieldsOf(value)

/** An endless supply of small choices, for `spell`. */
export const choices = fc.noShrink(fc.array(fc.nat(59), { minLength: 31, maxLength: 31 })).map((numbers) => {
  let next = 0
  return (bound: number) => numbers[next++ % numbers.length] % bound
})

/** One of the many texts that stand for a value. */
export function spell(model: Model, choose: (bound: number) => number): string {
  const padded = (json: string) =>
    ['', '', '', ' ', '\t', '\r\n '][choose(6)] + json + ['', '', '', ' ', '\n'][choose(5)]
  if (typeof model === 'string') return spellString(model, choose)
  if (model === null || typeof model === 'boolean') return String(model)
  if (Array.isArray(model)) return `[${model.map((item) => padded(spell(item, choose)))}]`
  if (model instanceof Map) {
    const fields = [...model].map(([name, field]) => `${padded(spell(name, choose))}:${padded(spell(field, choose))}`)
    return `{${choose(2) ? fields : fields.reverse()}}`
  }
  const zeros = model.digits === 0n ? 0 : choose(3)
  const digits = String(model.digits < 0n ? -model.digits : model.digits) + '0'.repeat(zeros)
  const decimals = choose(2) ? 0 : choose(digits.length + 3)
  const long = digits.padStart(decimals + 1, '0')
  const power = model.power - zeros + decimals
  const sign = model.digits < 0n || (model.digits === 0n && choose(2)) ? '-' : ''
  const exponent = power === 0 && choose(3) ? '' : `${'eE'[choose(2)]}${power >= 0 && choose(2) ? '+' : ''}${power}`
  return sign + (decimals ? `${long.slice(0, -decimals)}.${long.slice(-decimals)}` : long) + exponent
}

function spellString(model: string, choose: (bound: number) => number): string {
  const escaped = (point: string) =>
    point.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
  return `"${[...model].map((point) => (choose(5) ? JSON.stringify(point).slice(1, -1) : escaped(point))).join('')}"`
}

/** The text, with a few bytes changed, dropped or added. */
export function damaged(texts: fc.Arbitrary<string | Buffer>): fc.Arbitrary<Buffer> {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('"\\{}[],:.-+e0 \nnu')))
  const edit = fc.tuple(fc.nat(), fc.nat(2), fc.array(byte, { maxLength: 2 }))
  return fc.tuple(texts, fc.array(edit, { maxLength: 3 })).map(([original, edits]) => {
    const bytes = [...Buffer.from(original)]
    for (const [at, dropped, added] of edits) bytes.splice(at % (bytes.length + 1), dropped, ...added)
    return Buffer.from(bytes)
  })
}
