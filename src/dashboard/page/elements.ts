// Whatever comes from the service goes into the page as text, never as markup.

export type Content = Node | string

export interface Column<Item> {
  readonly title: string
  readonly cell: (item: Item) => Content
  readonly kind?: 'number' | 'long'
}

const TONES: Readonly<Record<string, string>> = {
  ready: 'good',
  running: 'good',
  visible: 'good',
  hidden: 'quiet',
  stopped: 'bad',
  unreachable: 'bad',
}

export function byId<Kind extends HTMLElement = HTMLElement>(id: string): Kind {
  return document.getElementById(id) as Kind
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Content[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag)
  if (className) made.className = className
  made.append(...children)
  return made
}

/** Leaves what has not changed in place, so that a selection or the focus outlasts a refresh. */
export function show(id: string, ...children: Content[]): void {
  const update = (old: Node, fresh: Node): void => {
    const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]]
    for (const [i, node] of freshes.entries()) {
      if (!olds[i]) old.appendChild(node)
      else if (olds[i].isEqualNode(node)) continue
      else if (/^(TABLE|TBODY|TR)$/.test(node.nodeName) && olds[i].nodeName === node.nodeName) update(olds[i], node)
      else olds[i].replaceWith(node)
    }
    for (const node of olds.slice(freshes.length)) node.remove()
  }
  update(byId(id), element('div', '', ...children))
}

export function table<Item>(items: readonly Item[], ifNone: string, columns: readonly Column<Item>[]): HTMLElement {
  if (items.length === 0) return element('p', 'quiet', ifNone)
  const heading = element('tr', '', ...columns.map(({ title, kind = '' }) => element('th', kind, title)))
  const rows = items.map((item) =>
    element('tr', '', ...columns.map(({ cell, kind = '' }) => element('td', kind, cell(item)))),
  )
  return element('table', '', element('thead', '', heading), element('tbody', '', ...rows))
}

export function code(text: string): HTMLElement {
  return element('code', '', text)
}

export function state(name: string): HTMLElement {
  return element('span', `state ${TONES[name] ?? 'wary'}`, name)
}

export function problem(text: string): HTMLElement {
  return element('p', 'problem', text)
}

export function count(value: number | null | undefined): string {
  return typeof value === 'number' ? Math.round(value).toLocaleString('en-US') : '–'
}

export function time(iso: string): string {
  return new Date(iso).toLocaleString('sv')
}
