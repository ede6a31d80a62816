package squall.peers.flink;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.apache.flink.api.common.typeinfo.Types.VOID;

import java.nio.file.Files;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import squall.peers.Counts;
import squall.peers.Options;
import squall.peers.Payloads;
import squall.peers.Run;
import squall.peers.Word;

/** The workloads of squall-bench on Apache Flink's DataStream API, in a MiniCluster. */
public final class Main {
    private static final int COUNTING_TASKS = 2;
    private static final long CHECKPOINT_INTERVAL_MS = 1000;

    public static void main(String[] arguments) {
        Run.main(arguments, Main::start, "wordcount", "wordcount-state", "null");
    }

    private static Run.Job start(Options options) throws Exception {
        var settings = Configuration.fromMap(options.settings());
        var checkpoints = Files.createTempDirectory("checkpoints").toUri().toString();
        settings.set(CheckpointingOptions.CHECKPOINTS_DIRECTORY, checkpoints);
        var flink = StreamExecutionEnvironment.createLocalEnvironment(settings);

        var bytes = PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
        var records = flink.fromSource(new Load(), WatermarkStrategy.noWatermarks(), "load", bytes);
        switch (options.workload) {
            case "null" -> records.transform("sum", VOID, new Sink.Plain<>(new Payloads.Sum()))
                    .startNewChain();
            case "wordcount" -> words(records)
                    .partitionCustom((hash, tasks) -> Math.floorMod(hash, tasks), Word::hashCode)
                    .transform("count", VOID, new Sink.Plain<>(new Counts()))
                    .setParallelism(COUNTING_TASKS);
            default -> {
                flink.enableCheckpointing(CHECKPOINT_INTERVAL_MS);
                words(records)
                        .keyBy(word -> word, new WordType())
                        .transform("count", VOID, new KeyedCount())
                        .setParallelism(COUNTING_TASKS);
            }
        }

        var result = flink.executeAsync().getJobExecutionResult();
        result.whenComplete((done, error) -> {
            if (error != null) Run.abort(error);
        });
        return () -> result.get(Run.PATIENCE_SECS, SECONDS);
    }

    private static DataStream<Word> words(DataStream<byte[]> lines) {
        return lines.transform("split", new WordType(), new Split());
    }
}
