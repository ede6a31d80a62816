package squall.peers.storm;

import java.util.HashMap;
import java.util.Map;
import org.apache.storm.LocalCluster;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.shade.org.yaml.snakeyaml.Yaml;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.tuple.Fields;
import squall.peers.Counts;
import squall.peers.Options;
import squall.peers.Payloads;
import squall.peers.Run;

/** The workloads of squall-bench on one worker of Apache Storm, with every tuple acked. */
public final class Main {
    private static final int COUNTING_TASKS = 2;

    public static void main(String[] arguments) {
        Run.main(arguments, Main::start, "wordcount", "null");
    }

    private static Run.Job start(Options options) throws Exception {
        var settings = new HashMap<String, Object>();
        options.settings().forEach((key, value) -> settings.put(key, new Yaml().load(value)));
        var cluster = new LocalCluster.Builder().withDaemonConf(settings).build();
        cluster.submitTopology("bench", settings, topology(options, settings));
        return Source::awaitAcks;
    }

    private static StormTopology topology(Options options, Map<String, Object> settings) {
        var builder = new TopologyBuilder();
        builder.setSpout("source", new Source(), (int) settings.get("bench.executors.source"));
        int sinks = (int) settings.get("bench.executors.sink");
        if (options.countsWords()) {
            builder.setBolt("split", new Split(), (int) settings.get("bench.executors.split"))
                    .shuffleGrouping("source");
            builder.setBolt("count", new Sink<>(new Counts()), sinks)
                    .setNumTasks(COUNTING_TASKS)
                    .fieldsGrouping("split", new Fields("word"));
        } else {
            builder.setBolt("sum", new Sink<>(new Payloads.Sum()), sinks).shuffleGrouping("source");
        }
        return builder.createTopology();
    }
}
