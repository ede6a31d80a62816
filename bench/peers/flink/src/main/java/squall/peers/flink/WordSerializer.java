package squall.peers.flink;

import java.io.IOException;
import org.apache.flink.api.common.typeutils.SimpleTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.base.TypeSerializerSingleton;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;
import squall.peers.Word;

/** Writes a word as its length and its bytes. */
public final class WordSerializer extends TypeSerializerSingleton<Word> {
    @Override
    public void serialize(Word word, DataOutputView out) throws IOException {
        out.writeInt(word.end - word.start);
        out.write(word.bytes, word.start, word.end - word.start);
    }

    @Override
    public Word deserialize(DataInputView in) throws IOException {
        var bytes = new byte[in.readInt()];
        in.readFully(bytes);
        return new Word(bytes, 0, bytes.length);
    }

    @Override
    public Word deserialize(Word reuse, DataInputView in) throws IOException {
        return deserialize(in);
    }

    @Override
    public Word copy(Word word) {
        return word.copy();
    }

    @Override
    public Word copy(Word word, Word reuse) {
        return word.copy();
    }

    @Override
    public void copy(DataInputView in, DataOutputView out) throws IOException {
        serialize(deserialize(in), out);
    }

    @Override
    public Word createInstance() {
        return Word.before(new byte[0]);
    }

    @Override
    public boolean isImmutableType() {
        return false;
    }

    @Override
    public int getLength() {
        return -1;
    }

    @Override
    public TypeSerializerSnapshot<Word> snapshotConfiguration() {
        return new Snapshot();
    }

    public static final class Snapshot extends SimpleTypeSerializerSnapshot<Word> {
        public Snapshot() {
            super(WordSerializer::new);
        }
    }
}
