import { messageOf } from '../../../src/support/errors.ts'
import type { OauthSettings, TokenProvider } from '../config.ts'
import { Refusal } from './errors.ts'

const TIMEOUT_MS = 10_000
/** The rest of a token's life is left for the connections that use it. */
const SHARE_OF_LIFE_USED = 0.75
const UNSTATED_LIFE_S = 60

export interface Tokens {
  readonly get: TokenProvider
  /** Tells that a broker has refused the token. */
  forget(): void
}

export function tokensFor(settings: OauthSettings): Tokens {
  const { token } = settings
  if (token !== undefined) return { get: typeof token === 'string' ? () => token : token, forget() {} }

  let current: Promise<string> | undefined
  let staleAtMs = 0
  const renew = async (): Promise<string> => {
    const askedAtMs = Date.now()
    staleAtMs = Number.POSITIVE_INFINITY
    const granted = await askEndpoint(settings).finally(() => {
      staleAtMs = 0
    })
    staleAtMs = askedAtMs + granted.lifeMs * SHARE_OF_LIFE_USED
    return granted.token
  }
  return {
    get() {
      if (!current || Date.now() >= staleAtMs) current = renew()
      return current
    },
    forget() {
      current = undefined
    },
  }
}

/** The client credentials grant of RFC 6749. Errors quote nothing of the answer but its error code. */
async function askEndpoint(settings: OauthSettings): Promise<{ token: string; lifeMs: number }> {
  const url = new URL(settings['token-url'] ?? '')
  const endpoint = `the token endpoint ${url.origin}${url.pathname}`
  const client = [settings['client-id'], settings['client-secret']].map((part) => encodeURIComponent(part ?? ''))
  const response = await fetch(url, {
    method: 'POST',
    headers: { accept: 'application/json', authorization: `Basic ${btoa(client.join(':'))}` },
    body: new URLSearchParams({ grant_type: 'client_credentials', ...(settings.scope && { scope: settings.scope }) }),
    redirect: 'manual',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch((error: Error) => {
    throw new Error(`cannot reach ${endpoint}: ${messageOf(error.cause ?? error)}`)
  })
  const answer = Object(await response.json().catch(() => undefined))
  if (response.ok && typeof answer.access_token === 'string') {
    return { token: answer.access_token, lifeMs: 1000 * (Number(answer.expires_in) || UNSTATED_LIFE_S) }
  }
  const reason = /^[a-z_]{1,40}$/.test(answer.error ?? '') ? ` (${answer.error})` : ''
  const message = `${endpoint} answered ${response.status}${reason} and gave no access_token`
  if (response.ok || response.status >= 500 || response.status === 408 || response.status === 429) {
    throw new Error(message)
  }
  throw new Refusal(`${message}. Check sasl's token-url, client-id, client-secret and scope.`)
}
