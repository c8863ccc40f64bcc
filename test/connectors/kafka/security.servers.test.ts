import { execFileSync } from 'node:child_process'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } from 'kafkajs'
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { kafkaConnectionSchema, kafkaDestinationSchema } from '../../../connectors/kafka/config.ts'
import { createKafkaDestination } from '../../../connectors/kafka/destination.ts'
import { type KafkaServer, startKafka } from '../../services/kafka.ts'
import { batch, Driver, eventually, Outside, tokenEndpoint, unique, writerOf } from './harness.ts'

const dir = mkdtempSync(join(tmpdir(), 'upsink-tls-'))
const file = (name: string) => join(dir, name)
const PASSWORD = 'hunter2,=x'
let server: KafkaServer
let kafka: Outside

function makeCertificates() {
  const openssl = (args: string) => execFileSync('openssl', args.split(' '), { cwd: dir, stdio: 'pipe' })
  const request = 'req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256'
  const leaf = `${request} -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE`
  openssl(`${request} -nodes -subj /CN=authority -keyout ca.key -out ca.pem`)
  openssl(
    `${leaf} -nodes -subj /CN=broker -addext subjectAltName=IP:127.0.0.1,DNS:kafka.test -keyout broker.key -out broker.pem`,
  )
  openssl(`${leaf} -passout pass:${PASSWORD} -subj /CN=alice -keyout client.key -out client.pem`)
  writeFileSync(file('store.pem'), ['broker.key', 'broker.pem'].map((name) => readFileSync(file(name))).join(''))
}

beforeAll(async () => {
  makeCertificates()
  const login = (mechanism: string, module: string) => ({
    [`listener.name.signed.${mechanism}.sasl.jaas.config`]: `org.apache.kafka.common.security.${module};`,
  })
  server = await startKafka({
    listeners: { MUTUAL: 'SSL', SIGNED: 'SASL_SSL' },
    formatArgs: ['256', '512'].flatMap((bits) => ['--add-scram', `SCRAM-SHA-${bits}=[name=alice,password=hunter2]`]),
    properties: {
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.location': file('store.pem'),
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': file('ca.pem'),
      'listener.name.mutual.ssl.client.auth': 'required',
      'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
      ...login('plain', `plain.PlainLoginModule required user_alice="${PASSWORD}" user_bob="${PASSWORD}"`),
      ...login('scram-sha-256', 'scram.ScramLoginModule required'),
      ...login('scram-sha-512', 'scram.ScramLoginModule required'),
      ...login('oauthbearer', 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"'),
      'listener.name.signed.oauthbearer.connections.max.reauth.ms': 3500,
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'super.users': 'User:ANONYMOUS;User:alice;User:CN=alice',
    },
  })
})
afterAll(async () => {
  await server?.close()
  rmSync(dir, { recursive: true })
})
beforeEach(() => {
  kafka = new Outside(server.brokers)
})

/** Unsigned, which the broker's default validator accepts. */
function jwt(lifeS = 600) {
  const now = Math.floor(Date.now() / 1000)
  const parts = [{ alg: 'none' }, { sub: 'alice', iat: now - 1000, exp: now + lifeS }]
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')}.`
}

const trust = { 'ca-file': file('ca.pem') }
const identity = { 'cert-file': file('client.pem'), 'key-file': file('client.key'), 'key-password': PASSWORD }
const signedIn = (sasl: object) => ({ tls: trust, sasl })
const user = (mechanism: string, password: string, username = 'alice') => signedIn({ mechanism, username, password })
const bearer = (settings: object) => signedIn({ mechanism: 'OAUTHBEARER', ...settings })
const brokersOf = (listener: string) => [`127.0.0.1:${server.ports[listener]}`]

function clients(listener: string, connection: object, topic: string, group = unique('group')) {
  const brokers = brokersOf(listener)
  const options = kafkaDestinationSchema.parse({ type: 'kafka', topic })
  const destination = createKafkaDestination(options, kafkaConnectionSchema.parse({ brokers, ...connection }), {
    group,
  })
  const driver = new Driver({ brokers, topics: [topic], connection, group })
  return { driver, connect: () => destination.connect(writerOf(), driver.stop.signal) }
}

async function roundTrip(listener: string, connection: object, topic = unique('topic'), group?: string) {
  const { driver, connect } = clients(listener, connection, topic, group)
  const note = 'x'.repeat(300_000)
  const writer = await connect()
  await writer.write(batch('1', [1, null, note])).finally(() => writer.close())
  expect((await (await driver.open()).catchUp()).values).toEqual([JSON.stringify({ id: 1, note })])
  return driver
}

describe('writes and reads', () => {
  test.each([
    ['a client certificate', 'MUTUAL', { tls: { ...trust, ...identity, 'server-name': 'kafka.test' } }],
    ['PLAIN', 'SIGNED', user('PLAIN', PASSWORD)],
    ['SCRAM-SHA-256', 'SIGNED', user('SCRAM-SHA-256', 'hunter2')],
    ['SCRAM-SHA-512', 'SIGNED', user('SCRAM-SHA-512', 'hunter2')],
    ['a static token', 'SIGNED', bearer({ token: jwt(), extensions: { logicalCluster: 'one' } })],
  ])('with %s', async (_, listener, connection) => {
    await roundTrip(listener, connection)
  })

  test('with a token endpoint', async () => {
    const endpoint = await tokenEndpoint(() => [200, { access_token: jwt(), expires_in: 600 }])
    await roundTrip('SIGNED', bearer(endpoint.settings))
  })

  test('with a function, which it asks again before the session ends', async () => {
    let asked = 0
    const token = async () => {
      asked++
      return jwt()
    }
    const topic = unique('topic')
    const driver = await roundTrip('SIGNED', bearer({ token }), topic)
    const atFirst = asked
    await sleep(3600)
    await kafka.send(topic, [{ key: 'k', value: 'later' }])
    expect((await driver.catchUp()).values.at(-1)).toBe('later')
    expect(asked).toBeGreaterThan(atFirst)
  })
})

describe('stops with a clear error, and no secret in it,', () => {
  test.each([
    ['at a wrong PLAIN password', 'SIGNED', user('PLAIN', 'hunter3'), /refused SASL PLAIN/],
    ['at a wrong SCRAM password', 'SIGNED', user('SCRAM-SHA-512', 'hunter3'), /refused SASL SCRAM-SHA-512/],
    ['at an expired token', 'SIGNED', bearer({ token: jwt(-500) }), /refused the OAUTHBEARER token \(invalid_token\)/],
    ['at SASL where there is none', 'PLAINTEXT', { sasl: user('PLAIN', PASSWORD).sasl }, /refused SASL PLAIN/],
    ['at an unknown authority', 'MUTUAL', { tls: identity }, /TLS with Kafka.*certificate/],
    ['at a wrong name', 'MUTUAL', { tls: { ...trust, ...identity, 'server-name': 'other.test' } }, /other\.test/],
    ['without a client certificate', 'MUTUAL', { tls: trust }, /TLS with Kafka.*certificate/],
    ['at a missing file', 'MUTUAL', { tls: { 'ca-file': file('none.pem') } }, /tls files.*none\.pem/],
    ['at a wrong key password', 'MUTUAL', { tls: { ...identity, 'key-password': 'hunter3' } }, /tls files/],
    ['without ACLs', 'SIGNED', user('PLAIN', PASSWORD, 'bob'), /AUTHORIZATION_FAILED.*ACLs/],
  ])('%s', async (_, listener, connection, pattern) => {
    const { driver, connect } = clients(listener, connection, 'closed')
    const errors = [await driver.open().catch((error) => error), await connect().catch((error) => error)]
    expect(errors).toMatchObject(
      ['SOURCE', 'DESTINATION'].map((code) => ({ code, message: expect.stringMatching(pattern) })),
    )
    expect(JSON.stringify([errors.map(String), driver.logged])).not.toMatch(/hunter|eyJ/)
  })
})

test.each([
  ['TLS', 'MUTUAL', {}],
  ['SASL', 'SIGNED', { tls: trust }],
  ['no TLS', 'PLAINTEXT', { tls: trust }],
])('points to the settings when a listener that wants %s hangs up', async (_, listener, connection) => {
  await expect(clients(listener, connection, 'closed').connect()).rejects.toThrow(/tls/)
})

test('needs no more ACLs than the manual lists', async () => {
  const { READ, WRITE, CREATE, DESCRIBE_CONFIGS } = AclOperationTypes
  const { TOPIC, GROUP, TRANSACTIONAL_ID } = AclResourceTypes
  const grant = (resourceType: number, resourceName: string, operations: number[]) =>
    operations.map((operation) => ({
      resourceType,
      resourceName,
      operation,
      resourcePatternType:
        resourceType === TRANSACTIONAL_ID ? ResourcePatternTypes.PREFIXED : ResourcePatternTypes.LITERAL,
      principal: 'User:bob',
      host: '*',
      permissionType: AclPermissionTypes.ALLOW,
    }))
  const topics = ['granted', 'upsink.marks'].flatMap((topic) =>
    grant(TOPIC, topic, [READ, WRITE, CREATE, DESCRIBE_CONFIGS]),
  )
  const acl = [...topics, ...grant(GROUP, 'bobs', [READ]), ...grant(TRANSACTIONAL_ID, 'bobs:', [WRITE])]
  await (await kafka.admin()).createAcls({ acl })
  const connection = user('PLAIN', PASSWORD, 'bob')
  await eventually(async () => (await clients('SIGNED', connection, 'granted', 'bobs').connect()).close())

  const driver = await roundTrip('SIGNED', connection, 'granted', 'bobs')
  await driver.close()
  expect(await kafka.groupOffsets('bobs', 'granted')).toEqual([2])
  await driver.newcomer().source.checkRebuild({ acceptCutSource: false }, new AbortController().signal)
})
