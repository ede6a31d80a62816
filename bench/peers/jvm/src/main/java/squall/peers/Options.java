package squall.peers;

import java.io.IOException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import picocli.CommandLine;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;

/** The command line, whose flags are named as in squall-bench. */
public final class Options {
    @Parameters(paramLabel = "WORKLOAD")
    public String workload;

    @Option(names = "--input", paramLabel = "FILE", description = "The text to count")
    Path input;

    @Option(names = "--rate", paramLabel = "PER_SEC", description = "Offer records on schedule")
    long rate;

    @Option(names = "--warm-up", paramLabel = "SECS")
    int warmUp = 10;

    @Option(names = "--for", paramLabel = "SECS")
    int seconds = 3;

    @Option(names = "--set", paramLabel = "KEY=VALUE", description = "Override a setting")
    Map<String, String> overrides = new HashMap<>();

    /** Exits with the usage if the arguments are wrong. */
    static Options parse(String[] arguments, String... workloads) {
        var options = new Options();
        var command = new CommandLine(options).setCommandName("java @jvm.options");
        try {
            command.parseArgs(arguments);
            String problem = options.problem(workloads);
            if (problem != null) throw new ParameterException(command, problem);
        } catch (ParameterException error) {
            System.err.println(error.getMessage());
            command.usage(System.err);
            System.exit(2);
        }
        return options;
    }

    private String problem(String... workloads) {
        if (!List.of(workloads).contains(workload)) {
            return "WORKLOAD must be one of " + String.join(", ", workloads);
        }
        if (countsWords() && input == null) return workload + " needs --input";
        if (seconds < 1) return "--for must be at least 1";
        if (warmUp < 0 || rate < 0) return "--warm-up and --rate cannot be negative";
        return null;
    }

    public boolean countsWords() {
        return workload.startsWith("wordcount");
    }

    /** The engine's settings: those for latency at a given rate, or else those for throughput. */
    public Map<String, String> settings() throws IOException {
        var properties = new Properties();
        var layers =
                rate > 0 ? List.of("common", "latency") : List.of("common", "throughput", workload);
        for (String name : layers) {
            try (var file = Options.class.getResourceAsStream("/" + name + ".properties")) {
                if (file != null) properties.load(file);
            }
        }
        var settings = new HashMap<String, String>();
        properties.forEach((key, value) -> settings.put((String) key, (String) value));
        settings.putAll(overrides);
        return settings;
    }
}
