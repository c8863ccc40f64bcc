import java.io.*;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/**
 * BROKERS write TOPIC CODEC...   sends each "KEY\tVALUE" line of standard input once under each codec
 * BROKERS read TOPIC             prints each committed record as "PARTITION\tKEY\tVALUE", a tombstone's value as null
 */
public class JavaClient {
    static void write(String brokers, String topic, String[] codecs) {
        List<String> lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().toList();
        for (String codec : codecs) {
            Map<String, Object> config = Map.of("bootstrap.servers", brokers, "compression.type", codec, "batch.size", 500_000, "linger.ms", 1000);
            try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
                for (String line : lines) {
                    String[] fields = line.split("\t", 2);
                    var record = new ProducerRecord<>(topic, fields[0], fields[1]);
                    record.headers().add("codec", codec.getBytes(StandardCharsets.UTF_8));
                    producer.send(record);
                }
            }
        }
    }

    static void read(String brokers, String topic) {
        Map<String, Object> config = Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed", "fetch.max.wait.ms", 20);
        var out = new PrintStream(new BufferedOutputStream(System.out), false, StandardCharsets.UTF_8);
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
                for (var record : consumer.poll(Duration.ofMillis(50))) out.println(record.partition() + "\t" + record.key() + "\t" + record.value());
            }
        }
        out.flush();
    }

    public static void main(String[] args) {
        switch (args[1]) {
            case "write" -> write(args[0], args[2], Arrays.copyOfRange(args, 3, args.length));
            case "read" -> read(args[0], args[2]);
            default -> throw new IllegalArgumentException("unknown command " + args[1]);
        }
    }
}
