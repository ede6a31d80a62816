package squall.peers.storm;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.List;
import java.util.Map;
import java.util.concurrent.Phaser;
import org.HdrHistogram.SingleWriterRecorder;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import squall.peers.Run;
import squall.peers.Schedule;

/** A reliable spout, whose message id is the time at which the record was due. */
final class Source extends BaseRichSpout {
    /** Each task arrives when its last tuple is acked. */
    private static final Phaser DRAINED = new Phaser();

    private transient Run run;
    private transient SpoutOutputCollector collector;
    private transient Schedule schedule;
    private transient SingleWriterRecorder latencies;
    private int tasks;
    private long sent;
    private long acked;
    private long digest;
    private boolean drained;

    static void awaitAcks() throws Exception {
        DRAINED.awaitAdvanceInterruptibly(0, Run.PATIENCE_SECS, SECONDS);
    }

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector out) {
        run = Run.current();
        collector = out;
        latencies = run.addLatencies();
        tasks = context.getComponentTasks(context.getThisComponentId()).size();
        DRAINED.register();
    }

    @Override
    public void activate() {
        schedule = run.startSource(tasks, () -> digest);
    }

    @Override
    public void nextTuple() {
        if (run.isOver()) {
            if (acked == sent && !drained) {
                drained = true;
                DRAINED.arrive();
            }
        } else if (schedule.isDue()) {
            digest += run.records.digest(sent);
            collector.emit(List.of(run.records.get(sent++)), schedule.take());
        }
    }

    @Override
    public void ack(Object due) {
        acked++;
        if (schedule.isTimed()) latencies.recordValue(System.nanoTime() - (long) due);
    }

    @Override
    public void fail(Object due) {
        Run.abort(new IllegalStateException("a tuple failed or timed out"));
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(new Fields("record"));
    }
}
