import { X509Certificate } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import {
  type ConnectionOptions,
  checkServerIdentity,
  createSecureContext,
  rootCertificates,
  type SecureContextOptions,
} from 'node:tls'
import { messageOf, UpsinkError } from '../support/errors.ts'
import type { TlsSettings } from './config.ts'

async function readPem(settings: TlsSettings, name: 'cert-file' | 'key-file' | 'ca-file'): Promise<string> {
  const refusal = (cause: string): UpsinkError => new UpsinkError('CONFIG', `server.tls.${name} ${cause}.`)
  const path = settings[name] as string
  // A key that was pasted in place of its path must not be repeated.
  if (path.includes('-----') || path.length > 1024) throw refusal("must be a file's path, not its content")
  const pem = await readFile(path, 'utf8').catch((error: unknown) => {
    throw refusal(`cannot be read: ${messageOf(error)}`)
  })
  const label = name === 'key-file' ? 'PRIVATE KEY' : 'CERTIFICATE'
  if (!pem.includes(`${label}-----`)) throw refusal(`holds no ${label.toLowerCase()} in PEM form: ${path}`)
  return pem.replace(/^\uFEFF/, '')
}

/** What the server shows its clients. */
export async function serverCredentials(settings: TlsSettings): Promise<SecureContextOptions> {
  const [cert, key] = [await readPem(settings, 'cert-file'), await readPem(settings, 'key-file')]
  // With no passphrase at all, OpenSSL would ask for one on the terminal.
  const credentials = { cert, key, passphrase: settings['key-password'] ?? '' }
  try {
    createSecureContext(credentials)
    return credentials
  } catch (error) {
    const advice = 'Check that the key is that of the certificate, and key-password.'
    throw new UpsinkError('CONFIG', `server.tls cannot be used (${messageOf(error)}). ${advice}`)
  }
}

/**
 * Whom a caller trusts: a server that the authorities vouch for, or one with the very certificate of these settings,
 * under any name. So a command reaches its own service on loopback, and instances may share a self-signed certificate.
 */
export async function callerTrust(settings: TlsSettings): Promise<ConnectionOptions> {
  const authorities = settings['ca-file'] === undefined ? rootCertificates : [await readPem(settings, 'ca-file')]
  const own = parseCertificate(await readPem(settings, 'cert-file'))
  const trust = { ca: [...authorities, own.toString()], allowPartialTrustChain: true }
  return {
    secureContext: createSecureContext(trust),
    checkServerIdentity: (host, peer) =>
      peer.fingerprint256 === own.fingerprint256
        ? undefined
        : checkServerIdentity(settings['server-name'] ?? host, peer),
  }
}

function parseCertificate(pem: string): X509Certificate {
  try {
    return new X509Certificate(pem)
  } catch (error) {
    throw new UpsinkError('CONFIG', `server.tls.cert-file cannot be used (${messageOf(error)}).`)
  }
}
