import type { Command } from 'commander'
import { configured, examples } from './declare.ts'

export function addCheckCommands(program: Command): void {
  configured(program, 'check', 'list every problem of a config, and look at its etcd')
    .addHelpText('after', examples('check', 'check -c production.yaml'))
    .action(async (options) => (await import('./check.ts')).check(options))

  configured(program, 'hazelcast-config', "print the YAML that Hazelcast's members need for the config's maps")
    .option('--maps-only', "leave out the cluster's name and network, for a file that the members import")
    .addHelpText('after', examples('hazelcast-config > hazelcast.yaml', 'hazelcast-config --maps-only > maps.yaml'))
    .action(async (options) => (await import('./hazelcast-config.ts')).hazelcastConfig(options))
}
