package squall.peers;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.function.LongSupplier;
import org.HdrHistogram.Histogram;
import org.HdrHistogram.SingleWriterRecorder;

/** Times and verifies a job whose tasks are all in this JVM, and prints the result as JSON. */
public final class Run {
    /** How long a job may take to start, and to drain. */
    public static final int PATIENCE_SECS = 120;

    private static Run current;

    public final Options options;
    public final Records records;
    private final CountDownLatch started = new CountDownLatch(1);
    private final List<Counter> arrivals = new CopyOnWriteArrayList<>();
    private final List<SingleWriterRecorder> latencies = new CopyOnWriteArrayList<>();
    private final List<LongSupplier> sent = new CopyOnWriteArrayList<>();
    private final List<LongSupplier> received = new CopyOnWriteArrayList<>();
    private volatile boolean over;

    public interface Engine {
        Job start(Options options) throws Exception;
    }

    public interface Job {
        /** Waits until the sinks have had all that was sent. */
        void drain() throws Exception;
    }

    private Run(Options options) throws IOException {
        this.options = options;
        records = options.countsWords() ? new Lines(options.input) : new Payloads();
    }

    /** Never returns: halting saves the seconds that an engine takes to shut down. */
    public static void main(String[] arguments, Engine engine, String... workloads) {
        try {
            current = new Run(Options.parse(arguments, workloads));
            System.out.println(current.measure(engine.start(current.options)));
            Runtime.getRuntime().halt(0);
        } catch (Throwable error) {
            abort(error);
        }
    }

    public static void abort(Throwable error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    public static Run current() {
        return current;
    }

    /** Starts the load of one among so many source tasks. */
    public Schedule startSource(int tasks, LongSupplier digest) {
        sent.add(digest);
        started.countDown();
        return new Schedule((double) options.rate / tasks);
    }

    /** Returns where a sink task counts its records. Its digest is read once the job is drained. */
    public Counter addSink(LongSupplier digest) {
        var counter = new Counter();
        received.add(digest);
        arrivals.add(counter);
        return counter;
    }

    /** Returns where one task records latencies, in nanoseconds. */
    public SingleWriterRecorder addLatencies() {
        var recorder = new SingleWriterRecorder(SECONDS.toNanos(PATIENCE_SECS), 2);
        latencies.add(recorder);
        return recorder;
    }

    /** Whether the sources are to stop. */
    public boolean isOver() {
        return over;
    }

    private record Sample(long nanos, long arrived, long cpuNanos) {
        double rateSince(Sample before) {
            return (arrived - before.arrived) * 1e9 / (nanos - before.nanos);
        }
    }

    private Sample sample() {
        long cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
        return new Sample(System.nanoTime(), arrivals.stream().mapToLong(Counter::get).sum(), cpu);
    }

    private String measure(Job job) throws Exception {
        if (!started.await(PATIENCE_SECS, SECONDS)) throw new IOException("the job did not start");
        var eachSecond = new ArrayList<Long>();
        Sample first = follow(options.warmUp, eachSecond);
        takeLatencies();
        Sample last = follow(options.seconds, eachSecond);
        Histogram latency = takeLatencies();

        over = true;
        job.drain();
        if (sum(sent) != sum(received)) {
            throw new IOException("the sinks did not get what was sent");
        }

        return String.format(
                Locale.ROOT,
                "{\"sink_per_sec\":%.0f,\"p50_us\":%s,\"p99_us\":%s,\"cpu_cores\":%.2f,"
                        + "\"verified\":true,\"each_second\":%s}",
                last.rateSince(first),
                micros(latency, 50),
                micros(latency, 99),
                (double) (last.cpuNanos - first.cpuNanos) / (last.nanos - first.nanos),
                eachSecond);
    }

    /** Notes the rate in each second, which shows whether the warm-up was long enough. */
    private Sample follow(int seconds, List<Long> rates) throws InterruptedException {
        Sample latest = sample();
        for (int second = 0; second < seconds; second++) {
            SECONDS.sleep(1);
            Sample before = latest;
            latest = sample();
            rates.add(Math.round(latest.rateSince(before)));
        }
        return latest;
    }

    private Histogram takeLatencies() {
        var all = new Histogram(2);
        latencies.forEach(recorder -> all.add(recorder.getIntervalHistogram()));
        return all;
    }

    private static Double micros(Histogram nanos, double percentile) {
        return nanos.getTotalCount() == 0 ? null : nanos.getValueAtPercentile(percentile) / 1e3;
    }

    private static long sum(List<LongSupplier> digests) {
        return digests.stream().mapToLong(LongSupplier::getAsLong).sum();
    }
}
