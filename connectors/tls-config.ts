import { z } from 'zod'

const text = z.string().min(1, 'expected some text')

export const tlsFilesSchema = z
  .strictObject({
    'ca-file': text.optional().describe("PEM file of the authorities to trust, in place of Node's own"),
    'cert-file': text.optional().describe("PEM file of the client's certificate chain"),
    'key-file': text.optional().describe("PEM file of the client's private key"),
    'key-password': text.optional().describe('Decrypts the private key'),
    'server-name': text.optional().describe("The name that servers' certificates must bear, if not their own address"),
  })
  .refine(
    (given) => (given['cert-file'] === undefined) === (given['key-file'] === undefined),
    'cert-file and key-file go together',
  )
  .refine((given) => !given['key-password'] || given['key-file'], 'key-password needs key-file')

export type TlsFiles = z.output<typeof tlsFilesSchema>
