import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * JavaClient BROKERS TOPIC CODEC...
 * Sends each line of standard input, "KEY\tVALUE", once under each codec, to the partition that the Java client picks.
 */
public class JavaClient {
    public static void main(String[] args) throws Exception {
        List<String> lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().toList();
        for (String codec : Arrays.copyOfRange(args, 2, args.length)) {
            Map<String, Object> config = Map.of("bootstrap.servers", args[0], "compression.type", codec, "batch.size", 500_000, "linger.ms", 1000);
            try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
                for (String line : lines) {
                    String[] fields = line.split("\t", 2);
                    var record = new ProducerRecord<>(args[1], fields[0], fields[1]);
                    record.headers().add("codec", codec.getBytes(StandardCharsets.UTF_8));
                    producer.send(record);
                }
            }
        }
    }
}
