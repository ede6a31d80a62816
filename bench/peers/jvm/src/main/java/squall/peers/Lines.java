package squall.peers;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/** The lines of a text, cycled from memory. */
final class Lines implements Records {
    private final byte[][] lines;
    private final long[] digests;

    Lines(Path file) throws IOException {
        lines = Files.readAllLines(file).stream()
                .map(line -> line.getBytes(UTF_8))
                .toArray(byte[][]::new);
        digests = Arrays.stream(lines).mapToLong(Lines::digestOf).toArray();
        if (Arrays.stream(lines).noneMatch(line -> Word.before(line).advance())) {
            throw new IOException(file + ": no words to count");
        }
    }

    private static long digestOf(byte[] line) {
        long sum = 0;
        for (Word word = Word.before(line); word.advance(); ) sum += word.digest();
        return sum;
    }

    @Override
    public byte[] get(long number) {
        return lines[(int) (number % lines.length)];
    }

    @Override
    public long digest(long number) {
        return digests[(int) (number % lines.length)];
    }
}
