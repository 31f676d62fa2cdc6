import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Recursive least squares for each key, exactly once: BROKERS INPUT OUTPUT [SETTING=VALUE ...].
 *
 * <p>The store is in memory, behind the cache that spares the changelog a write for each record.
 */
public final class Regress implements Processor<byte[], byte[], byte[], byte[]> {
  private static final int WIDTH = 9; // the constant, then x0 to x7
  private static final int STATE = WIDTH + WIDTH * WIDTH; // the weights, then the inverse matrix
  private static final JsonFactory JSON =
      JsonFactory.builder()
          .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
          .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
          .build();

  private final double[] x = new double[WIDTH];
  private final double[] gain = new double[WIDTH];
  private final double[] state = new double[STATE];
  private final ByteArrayOutputStream text = new ByteArrayOutputStream();
  private ProcessorContext<byte[], byte[]> context;
  private KeyValueStore<byte[], byte[]> models;

  public static void main(String[] arguments) {
    Properties settings = new Properties();
    settings.put("bootstrap.servers", arguments[0]);
    settings.put("application.id", arguments[2]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("default.key.serde", Serdes.ByteArraySerde.class);
    settings.put("default.value.serde", Serdes.ByteArraySerde.class);
    for (int i = 3; i < arguments.length; i++) {
      settings.put(arguments[i].split("=")[0], arguments[i].split("=")[1]);
    }
    var store = Stores.inMemoryKeyValueStore("models");
    var builder = Stores.keyValueStoreBuilder(store, Serdes.ByteArray(), Serdes.ByteArray());
    Topology topology =
        new Topology()
            .addSource("rows", arguments[1])
            .addProcessor("regress", Regress::new, "rows")
            .addStateStore(builder.withCachingEnabled(), "regress")
            .addSink("predictions", arguments[2], "regress");
    KafkaStreams streams = new KafkaStreams(topology, settings);
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    models = context.getStateStore("models");
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    try {
      String key = null;
      double y = 0;
      x[0] = 1;
      try (JsonParser parser = JSON.createParser(record.value())) {
        parser.nextToken();
        for (String name; (name = parser.nextFieldName()) != null; ) {
          parser.nextToken();
          switch (name.charAt(0)) {
            case 'k' -> key = parser.getText();
            case 'y' -> y = parser.getDoubleValue();
            default -> x[1 + name.charAt(1) - '0'] = parser.getDoubleValue();
          }
        }
      }
      double prediction = predictThenLearn(record.key(), y);
      text.reset();
      try (JsonGenerator generator = JSON.createGenerator(text)) {
        generator.writeStartObject();
        generator.writeStringField("key", key);
        generator.writeNumberField("prediction", prediction);
        generator.writeNumberField("actual", y);
        generator.writeEndObject();
      }
      context.forward(record.withValue(text.toByteArray()));
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private double predictThenLearn(byte[] key, double y) {
    byte[] stored = models.get(key);
    if (stored == null) {
      java.util.Arrays.fill(state, 0);
      for (int i = 0; i < WIDTH; i++) {
        state[WIDTH + i * WIDTH + i] = 1e6;
      }
    } else {
      ByteBuffer.wrap(stored).order(ByteOrder.nativeOrder()).asDoubleBuffer().get(state);
    }
    double prediction = 0;
    double spread = 1;
    for (int i = 0; i < WIDTH; i++) {
      double sum = 0;
      for (int j = 0; j < WIDTH; j++) {
        sum += state[WIDTH + i * WIDTH + j] * x[j];
      }
      gain[i] = sum;
      spread += sum * x[i];
      prediction += state[i] * x[i];
    }
    for (int i = 0; i < WIDTH; i++) {
      double share = gain[i] / spread;
      state[i] += share * (y - prediction);
      for (int j = 0; j < WIDTH; j++) {
        state[WIDTH + i * WIDTH + j] -= share * gain[j];
      }
    }
    byte[] updated = new byte[8 * STATE];
    ByteBuffer.wrap(updated).order(ByteOrder.nativeOrder()).asDoubleBuffer().put(state);
    models.put(key, updated);
    return prediction;
  }
}
