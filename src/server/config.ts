import { z } from 'zod'
import { duration } from '../config/units.ts'
import { isLoopback } from './access.ts'

const text = z.string().min(1, 'expected some text')

const tlsSchema = z.strictObject({
  'cert-file': text.describe("PEM file of the server's certificate chain"),
  'key-file': text.describe("PEM file of the server's private key"),
  'key-password': text.optional().describe('Decrypts the private key'),
  'ca-file': text
    .optional()
    .describe("PEM file of the authorities that commands and other instances trust, in place of Node's own"),
  'server-name': text
    .optional()
    .describe("The name that other instances' certificates must bear, if not their own address"),
})

const limitsSchema = z.strictObject({
  connections: z.int().min(1).default(1024).describe('The most connections, and the most requests, at one time'),
  'slow-client': duration
    .refine((ms) => ms > 0 && ms < 2 ** 31, 'expected more than nothing, and under 24d')
    .prefault('1m')
    .describe('How long a client may take to send its request, or leave an answer unread, before it is cut off'),
})

export const serverSchema = z
  .strictObject({
    host: z.string().min(1).default('127.0.0.1').describe('The address to listen on'),
    port: z.int().min(0).max(65_535).default(7878).describe('0 takes any free port'),
    token: z
      .string()
      .regex(/^[!-~]{16,}$/, 'expected at least 16 printable ASCII characters, with no spaces')
      .optional()
      .describe("The bearer token that all routes but /health, /ready and the dashboard's empty page then ask for"),
    tls: tlsSchema.optional().describe('Serves HTTPS in place of HTTP'),
    limits: limitsSchema.prefault({}).describe('What clients may take of the server'),
  })
  .refine(({ host, token }) => token !== undefined || isLoopback(host), {
    path: ['host'],
    message: 'an address that other machines can reach needs server.token',
  })

export type ServerSettings = z.output<typeof serverSchema>
export type TlsSettings = z.output<typeof tlsSchema>
