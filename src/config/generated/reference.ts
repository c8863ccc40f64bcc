import { choicesOf, type JsonSchema, plainJsonSchema } from './json-schema.ts'

/** An object with more settings than this gets a heading, and a smaller one lies in its parent's table. */
const MOST_INLINE_SETTINGS = 8
/** This many settings that an earlier table has too are given by a link to it. */
const LEAST_LINKED_SETTINGS = 4
/** Their parts are the ones that others repeat. */
const FIRST_SECTIONS = ['state', 'kafka', 'server', 'log', 'sinks']

const INTRODUCTION = `# Configuration reference

Every setting of \`upsink.yaml\`. [Configuration](configuration.md) says how the file is read. \`NAME\` is a name that you
choose. This page and [the JSON Schema](upsink.schema.json) are made from the config's own schema by \`npm run docs\`.
`

interface Setting {
  readonly name: string
  readonly schema: JsonSchema
  readonly isRequired: boolean
}

interface Section {
  readonly path: string
  /** Which of several forms it is, as in `type: kafka`. */
  readonly form?: string | undefined
  readonly description: string | undefined
  readonly settings: readonly Setting[]
}

/** The config's reference page, in Markdown. */
export function configReference(): string {
  const rank = ({ name }: Setting): number => (FIRST_SECTIONS.includes(name) ? FIRST_SECTIONS.indexOf(name) : 99)
  const top = settingsOf(plainJsonSchema()).sort((a, b) => rank(a) - rank(b))
  const page = new Page()
  for (const { name, schema } of top) for (const section of sectionsOf(name, schema)) page.add(section)
  return page.parts.join('\n')
}

function settingsOf({ properties = {}, required = [] }: JsonSchema): Setting[] {
  return Object.entries(properties as Record<string, JsonSchema>).map(([name, schema]) => ({
    name,
    schema,
    isRequired: required.includes(name),
  }))
}

function valuesOf({ additionalProperties }: JsonSchema): JsonSchema | undefined {
  return typeof additionalProperties === 'object' ? additionalProperties : undefined
}

/** The objects that a setting can hold: itself, or those under its names or in its list. */
function sectionsOf(path: string, schema: JsonSchema, description = schema.description): Section[] {
  const values = valuesOf(schema)
  if (values) return sectionsOf(`${path}.NAME`, values, description)
  if (schema.items) return sectionsOf(`${path}[]`, schema.items as JsonSchema, description)
  const forms = (choicesOf(schema) ?? [schema]).filter(({ properties }) => properties).map(settingsOf)
  if (forms.length < 2) return forms.map((settings) => ({ path, description, settings }))
  const common = forms[0].filter((setting) => forms.every((form) => form.some((other) => isSame(setting, other))))
  const own = forms.map((form): Section => {
    const rest = form.filter((setting) => !common.some((other) => isSame(setting, other)))
    const tag = rest.find(({ schema: one, isRequired }) => isRequired && (one.const ?? one.enum))
    const name = tag && `${tag.name}: ${(tag.schema.enum ?? [tag.schema.const]).join(', ')}`
    return { path, form: name, description: tag?.schema.description, settings: rest.filter((one) => one !== tag) }
  })
  return [{ path, description, settings: common }, ...own]
}

function isSame(a: Setting, b: Setting): boolean {
  return JSON.stringify(a) === JSON.stringify(b)
}

class Page {
  readonly parts = [INTRODUCTION]
  readonly #sections: Section[] = []
  readonly #forms = new Map<string, Section>()

  add(section: Section): void {
    const { path, form, description } = section
    const twin = this.#forms.get(JSON.stringify([form, section.settings]))
    if (twin) {
      this.parts.push(`With ${code(form as string)}, as in ${linkTo(twin)}.\n`)
      return
    }
    if (form) this.#forms.set(JSON.stringify([form, section.settings]), section)
    const [like] = this.#sections
      .map((earlier) => ({
        earlier,
        shared: section.settings.filter((setting) => earlier.settings.some((other) => isSame(setting, other))),
      }))
      .filter(({ shared }) => shared.length >= LEAST_LINKED_SETTINGS)
      .sort((a, b) => b.shared.length - a.shared.length)
    const settings = section.settings.filter((setting) => !like?.shared.includes(setting))
    this.#sections.push({ ...section, settings })
    const later: Section[] = []
    const rows = settings.flatMap((setting) => rowsOf(path, '', setting, later))
    this.parts.push(`${path.replace('.NAME', '').includes('.') ? '###' : '##'} ${headingOf(section)}\n`)
    if (description) this.parts.push(`${description}.\n`)
    if (like)
      this.parts.push(`As in ${linkTo(like.earlier)}: ${like.shared.map(({ name }) => code(name)).join(', ')}.\n`)
    if (rows.length > 0)
      this.parts.push(['| Key | Value | Default | Meaning |', '|---|---|---|---|', ...rows, ''].join('\n'))
    for (const inner of later) this.add(inner)
  }
}

/** Adds to `later` the parts of the setting that need headings of their own. */
function rowsOf(path: string, prefix: string, { name, schema, isRequired }: Setting, later: Section[]): string[] {
  const key = prefix + name
  const sections = sectionsOf(key, schema)
  const isInline = sections.length === 1 && sections[0].settings.length <= MOST_INLINE_SETTINGS
  const apart = isInline ? [] : sections.map((section) => ({ ...section, path: `${path}.${section.path}` }))
  later.push(...apart)
  const value = apart.length > 0 ? `[${typeOf(schema)}](#${anchorOf(apart[0])})` : typeOf(schema)
  const cells = [code(key), value, isRequired ? 'required' : defaultOf(schema), schema.description ?? '']
  const inner = isInline ? sections[0].settings.flatMap((one) => rowsOf(path, `${sections[0].path}.`, one, later)) : []
  return [`| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`, ...inner]
}

function typeOf(schema: JsonSchema): string {
  if (schema.title) return schema.title
  const words = schema.enum ?? ('const' in schema ? [schema.const] : undefined)
  if (words) return words.map((word) => code(String(word))).join(', ')
  const choices = choicesOf(schema)
  if (choices) return [...new Set(choices.map(typeOf))].join(' or ')
  const values = valuesOf(schema)
  if (values) return `${typeOf(values)}, by name`
  if (schema.items) return `list: ${typeOf(schema.items as JsonSchema)}`
  const names: Record<string, string> = { string: 'text', object: 'settings', integer: 'whole number' }
  const types = [schema.type ?? 'any'].flat()
  return types.map((type) => names[type] ?? type).join(' or ')
}

function defaultOf({ default: given }: JsonSchema): string {
  const text = typeof given === 'string' ? given : (JSON.stringify(given) ?? '')
  return ['', '{}', '[]'].includes(text) ? '' : code(text)
}

function code(text: string): string {
  return `\`${text}\``
}

function headingOf({ path, form }: Section): string {
  return form ? `${code(path)} with ${code(form)}` : code(path)
}

function anchorOf(section: Section): string {
  return headingOf(section)
    .toLowerCase()
    .replace(/[^\w -]/g, '')
    .replaceAll(' ', '-')
}

function linkTo(section: Section): string {
  return `[${headingOf(section)}](#${anchorOf(section)})`
}
