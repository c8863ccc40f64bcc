import type { ConnectionOptions } from 'node:tls'
import { messageOf } from '../../../src/support/errors.ts'
import { readTlsFiles } from '../../tls-files.ts'
import type { KafkaConnection, OauthSettings } from '../config.ts'
import { Refusal } from './errors.ts'
import { tokensFor } from './oauth.ts'

/** Read anew for each connection, so that renewed certificates need no restart. */
export function tlsOptions({ tls }: KafkaConnection): ConnectionOptions | undefined {
  if (!tls) return undefined
  if (tls === true) return {}
  try {
    return readTlsFiles(tls)
  } catch (error) {
    throw new Refusal(`Cannot use the tls files for Kafka: ${messageOf(error)}.`)
  }
}

/** The `sasl` object of a kafkajs connection. */
export function saslOptions({ sasl }: KafkaConnection): object | undefined {
  if (sasl?.mechanism !== 'OAUTHBEARER') return sasl && { ...sasl }
  return { mechanism: sasl.mechanism, authenticationProvider: bearerAuthenticator(sasl) }
}

interface SaslChannel {
  /** Both directions carry their bytes after a 32-bit length. */
  saslAuthenticate(step: {
    request: { encode(): Buffer }
    response: { decode(bytes: Buffer): Buffer; parse(bytes: Buffer): string }
  }): Promise<string>
}

/** RFC 7628. A broker refuses a token with a challenge, which kafkajs's own authenticator takes for success. */
function bearerAuthenticator(settings: OauthSettings): (channel: SaslChannel) => { authenticate(): Promise<void> } {
  const tokens = tokensFor(settings)
  const extensions = Object.entries(settings.extensions ?? {}).map((pair) => pair.join('='))
  return ({ saslAuthenticate }) => ({
    async authenticate() {
      const greeting = ['n,,', `auth=Bearer ${await tokens.get()}`, ...extensions, '', ''].join('\x01')
      const framed = Buffer.from(`size${greeting}`)
      framed.writeInt32BE(framed.length - 4)
      const challenge = await saslAuthenticate({
        request: { encode: () => framed },
        response: { decode: (bytes) => bytes.subarray(4), parse: (bytes) => bytes.toString() },
      })
      if (challenge === '') return
      tokens.forget()
      const status = /"status":\s*"(\w+)"/.exec(challenge)?.[1] ?? 'no reason given'
      throw new Refusal(`Kafka refused the OAUTHBEARER token (${status}). Check the sasl settings.`)
    },
  })
}
