package squall.peers.storm;

import java.util.Map;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Tuple;
import squall.peers.Counter;
import squall.peers.Digest;
import squall.peers.Run;

/** The last bolt, which adds each tuple to a digest and acks it. */
final class Sink<T> extends BaseRichBolt {
    private final Digest<T> digest;
    private transient OutputCollector collector;
    private transient Counter arrivals;

    Sink(Digest<T> digest) {
        this.digest = digest;
    }

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector out) {
        collector = out;
        arrivals = Run.current().addSink(digest::value);
    }

    @Override
    @SuppressWarnings("unchecked")
    public void execute(Tuple tuple) {
        digest.add((T) tuple.getValue(0));
        arrivals.add(1);
        collector.ack(tuple);
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
}
