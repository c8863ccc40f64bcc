import { z } from 'zod'
import { tlsFilesSchema } from '../tls-config.ts'

function isEndpoint(given: string): boolean {
  return /^(https?:\/\/)?[^\s/?#@]+\/?$/.test(given) && URL.canParse(given.includes('://') ? given : `http://${given}`)
}

const endpoint = z.string().refine(isEndpoint, 'expected an address such as https://etcd-1:2379, with no path or user')

export const etcdSchema = z
  .strictObject({
    endpoints: z
      .array(endpoint)
      .min(1, 'expected at least one endpoint')
      .describe("The members' client URLs; one without a scheme is https if tls is given"),
    username: z.string().min(1).optional().describe('The user to sign in as'),
    password: z.string().min(1).optional().describe("The user's password"),
    tls: tlsFilesSchema.optional().describe('The files to use with https endpoints'),
  })
  .refine(
    (given) => (given.username === undefined) === (given.password === undefined),
    'username and password go together',
  )
  .refine((given) => !given.tls || !given.endpoints.some((url) => url.startsWith('http://')), {
    path: ['endpoints'],
    message: 'tls is given, but an http:// endpoint would not use it',
  })

export type EtcdSettings = z.output<typeof etcdSchema>
