import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.HazelcastJsonValue;
import com.hazelcast.map.IMap;
import com.hazelcast.query.Predicates;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.stream.Collectors;

/** JavaClient MEMBER: answers each line "MAP<tab>long|string|json|where<tab>TEXT" with a JSON array of the values. */
public class JavaClient {
  public static void main(String[] args) throws Exception {
    ClientConfig config = new ClientConfig().setProperty("hazelcast.logging.type", "none");
    config.getNetworkConfig().addAddress(args[0]).getAutoDetectionConfig().setEnabled(false);
    HazelcastInstance client = HazelcastClient.newHazelcastClient(config);
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    for (String line : new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().toList()) {
      String[] words = line.split("\t");
      IMap<Object, HazelcastJsonValue> map = client.getMap(words[0]);
      Object found = switch (words[1]) {
        case "long" -> map.get(Long.parseLong(words[2]));
        case "string" -> map.get(words[2]);
        case "json" -> map.get(new HazelcastJsonValue(words[2]));
        default -> map.values(Predicates.sql(words[2])).stream().map(Object::toString).sorted().collect(Collectors.joining(","));
      };
      out.println("[" + (found == null ? "" : found) + "]");
    }
    client.shutdown();
  }
}
