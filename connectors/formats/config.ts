import { z } from 'zod'
import { messageOf } from '../../src/support/errors.ts'
import { formatNames, formatOptionProblems, unknownFormatMessage } from './catalog.ts'
import type { FormatOptions } from './options.ts'
import { parseColumnType } from './types/declared.ts'

export { formatOptionProblems }

const columnType = z.string().superRefine((text, context) => {
  try {
    parseColumnType(text)
  } catch (error) {
    context.addIssue({ code: 'custom', message: messageOf(error) })
  }
})

const pem = z.string().includes('-----BEGIN ', { error: 'expected PEM text, which starts with -----BEGIN' })

const registry = z
  .strictObject({
    url: z
      .url({ protocol: /^https?$/, error: 'expected an http or https address, such as http://localhost:8081' })
      .describe("The Schema Registry's address"),
    username: z.string().min(1).optional().describe('For basic authentication; an API key on Confluent Cloud'),
    password: z.string().optional().describe('For basic authentication'),
    token: z
      .string()
      .regex(/^[!-~]+$/, 'expected printable ASCII with no spaces')
      .optional()
      .describe('For bearer authentication'),
    ca: pem.optional().describe("The certificates to trust in place of the system's, as PEM text"),
    cert: pem.optional().describe("The client's certificate, as PEM text"),
    key: pem.optional().describe("The client's private key, as PEM text"),
  })
  .superRefine((given, context) => {
    const refuse = (option: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [option], message })
    for (const [one, other] of [
      ['username', 'password'],
      ['password', 'username'],
      ['cert', 'key'],
      ['key', 'cert'],
    ] as const) {
      if (given[one] !== undefined && given[other] === undefined) refuse(one, `needs ${other} beside it`)
    }
    if (given.token && given.username) refuse('token', 'give either a token, or a username and a password')
    if ((given.ca || given.cert) && !/^https:/i.test(given.url))
      refuse('url', 'expected https, since ca or cert is set')
  })

/** To be spread into a sink's `source`, with `checkFormatOptions` as a refinement of the whole. */
export const formatOptionsShape = {
  format: z
    .string({ error: () => `expected one of ${formatNames().join(', ')}` })
    .refine((name) => formatNames().includes(name), { error: ({ input }) => unknownFormatMessage(String(input)) })
    .describe('How the messages are written, such as debezium-json'),
  types: z
    .record(z.string(), columnType)
    .optional()
    .describe('Types for columns whose messages carry none, such as { price: "decimal(12,2)", due: date }'),
  registry: registry.optional().describe('The Schema Registry that the Avro formats take their schemas from'),
  placeholder: z
    .string()
    .regex(/^(?:hex:(?:[0-9a-fA-F]{2})+$|(?!hex:).)/s, 'expected some text, or "hex:" and pairs of hexadecimal digits')
    .optional()
    .describe("The connector's unavailable.value.placeholder, if it is not Debezium's default"),
  'key-column': z
    .string()
    .min(1)
    .optional()
    .describe("The column that a message's key holds, where keys are plain values and not objects"),
}

/** Reports options that the chosen format does not take, and those that it needs. For `superRefine`. */
export function checkFormatOptions(options: FormatOptions, context: z.RefinementCtx): void {
  for (const { option, message } of formatOptionProblems(options)) {
    context.addIssue({ code: 'custom', path: [option], message })
  }
}
