import { generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { scratchDir } from '../support/scratch.ts'

function der(tag: number, ...parts: (Buffer | string)[]) {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)))
  const { length } = body
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 0xff]
  return Buffer.concat([Buffer.of(tag, ...size), body])
}

const sequence = (...parts: Buffer[]) => der(0x30, ...parts)
const oid = (hex: string) => der(6, Buffer.from(hex, 'hex'))
const commonName = (name: string) => sequence(der(0x31, sequence(oid('550403'), der(0x0c, name))))
const ECDSA_WITH_SHA256 = sequence(oid('2a8648ce3d040302'))
const IS_AUTHORITY = sequence(oid('551d13'), der(4, sequence(der(1, Buffer.of(0xff)))))

/** A certificate for a DNS name, and its key, as the settings of `server.tls`. With no issuer it is an authority's. */
export function certify(name: string, issuer?: { name: string; key: KeyObject }, password?: string) {
  const { publicKey, privateKey: key } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  const signer = issuer ?? { name, key }
  const names = sequence(oid('551d11'), der(4, sequence(der(0x82, name))))
  const body = sequence(
    der(0xa0, der(2, Buffer.of(2))),
    der(2, Buffer.of(1), randomBytes(8)),
    ECDSA_WITH_SHA256,
    commonName(signer.name),
    sequence(der(0x17, '200101000000Z'), der(0x18, '21000101000000Z')),
    commonName(name),
    publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa3, sequence(names, ...(issuer ? [] : [IS_AUTHORITY]))),
  )
  const signed = sequence(body, ECDSA_WITH_SHA256, der(3, Buffer.of(0), sign('sha256', body, signer.key)))
  const dir = scratchDir()
  const files = { 'cert-file': join(dir, 'cert.pem'), 'key-file': join(dir, 'key.pem') }
  const cipher = password && { cipher: 'aes-128-cbc', passphrase: password }
  writeFileSync(files['cert-file'], new X509Certificate(signed).toString())
  writeFileSync(files['key-file'], key.export({ type: 'pkcs8', format: 'pem', ...cipher }))
  return { name, key, files }
}
