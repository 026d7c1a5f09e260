//! Finds utterances in a stream of sound: 16 kHz, one channel, 16-bit little-endian samples.
//!
//! An utterance is whole only with silence on both sides of it. Without that rule a microphone
//! that opens in the middle of "do not proceed" would hear an approval.

use std::collections::VecDeque;

const SAMPLES_PER_SECOND: u32 = 16_000;
const FRAMES_PER_SECOND: usize = 50;
const FRAME_BYTES: usize = 2 * SAMPLES_PER_SECOND as usize / FRAMES_PER_SECOND;
/// The silence that has to come before an utterance. The recogniser gets as much on each side.
const LEAD_FRAMES: usize = FRAMES_PER_SECOND / 2;
/// The silence that ends one. It is longer than the pauses within a sentence.
const END_FRAMES: usize = FRAMES_PER_SECOND * 6 / 5;
/// Anything shorter is a click.
const SOUND_FRAMES_MIN: usize = 5;
/// Anything longer is no command.
const UTTERANCE_FRAMES_MAX: usize = FRAMES_PER_SECOND * 6;
const MEMORY_FRAMES: usize = FRAMES_PER_SECOND * 10;
/// How many times louder than the room a sound has to be.
const CONTRAST: f64 = 3.0;
/// About 50 dB below full scale. Less is silence, however still the room.
const LEVEL_MIN: f64 = 100.0;

/// A stretch of sound.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Utterance {
    /// As a WAV file.
    pub wav: Vec<u8>,
    /// Whether its start was heard.
    pub is_whole: bool,
}

struct Frame {
    bytes: Vec<u8>,
    level: f64,
}

/// The last few seconds since the microphone opened.
#[derive(Default)]
pub(super) struct Splitter {
    partial: Vec<u8>,
    frames: VecDeque<Frame>,
}

impl Splitter {
    /// Takes in more sound, and gives the utterances that it completes.
    pub(super) fn hear(&mut self, bytes: &[u8]) -> Vec<Utterance> {
        let mut sound = std::mem::take(&mut self.partial);
        sound.extend_from_slice(bytes);
        let frames = sound.chunks_exact(FRAME_BYTES);
        self.partial = frames.remainder().to_vec();
        frames.filter_map(|frame| self.push(frame)).collect()
    }

    fn push(&mut self, bytes: &[u8]) -> Option<Utterance> {
        if self.frames.len() == MEMORY_FRAMES {
            self.frames.pop_front();
        }
        self.frames.push_back(Frame { bytes: bytes.to_vec(), level: level(bytes) });

        // The room's own level is judged afresh each time, so that speech which was already
        // going on at the start is known for what it is once it has ended.
        let mut levels: Vec<_> = self.frames.iter().map(|frame| frame.level).collect();
        let tenth = levels.len() / 10;
        let room = *levels.select_nth_unstable_by(tenth, f64::total_cmp).1;
        let is_loud = |frame: &Frame| frame.level > LEVEL_MIN.max(room * CONTRAST);
        let first = self.frames.iter().position(is_loud)?;
        let last = self.frames.iter().rposition(is_loud)?;
        if self.frames.len() - 1 - last < END_FRAMES {
            return None;
        }

        let loud = self.frames.iter().filter(|frame| is_loud(frame)).count();
        let heard: Vec<_> = self.frames.drain(..=last).collect();
        let around = heard[first.saturating_sub(LEAD_FRAMES)..].iter();
        let around = around.chain(self.frames.iter().take(LEAD_FRAMES));
        (loud >= SOUND_FRAMES_MIN && last - first < UTTERANCE_FRAMES_MAX).then(|| Utterance {
            wav: wav(&around.flat_map(|frame| &frame.bytes).copied().collect::<Vec<_>>()),
            is_whole: first >= LEAD_FRAMES,
        })
    }
}

/// The standard deviation of the samples, which a microphone's constant offset does not change.
fn level(bytes: &[u8]) -> f64 {
    let samples = bytes.as_chunks().0.iter().map(|pair| f64::from(i16::from_le_bytes(*pair)));
    let count = samples.len() as f64;
    let mean = samples.clone().sum::<f64>() / count;
    (samples.map(|sample| (sample - mean) * (sample - mean)).sum::<f64>() / count).sqrt()
}

fn wav(sound: &[u8]) -> Vec<u8> {
    let length = sound.len() as u32;
    let (pcm, channels, sample_bytes) = (1u16, 1u16, 2u16);
    [
        b"RIFF".as_slice(),
        &(36 + length).to_le_bytes(),
        b"WAVEfmt ",
        &16u32.to_le_bytes(),
        &pcm.to_le_bytes(),
        &channels.to_le_bytes(),
        &SAMPLES_PER_SECOND.to_le_bytes(),
        &(SAMPLES_PER_SECOND * u32::from(sample_bytes)).to_le_bytes(),
        &sample_bytes.to_le_bytes(),
        &(sample_bytes * 8).to_le_bytes(),
        b"data",
        &length.to_le_bytes(),
        sound,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each utterance in stretches of noise, each of a length in ms and a level: its length
    /// in ms, and whether it is whole.
    fn heard(stretches: &[(usize, i16)]) -> Vec<(usize, bool)> {
        let mut random = fastrand::Rng::with_seed(1);
        let levels = stretches.iter().flat_map(|(ms, level)| std::iter::repeat_n(*level, ms * 16));
        let sound: Vec<_> =
            levels.flat_map(|level| (900 + random.i16(-level..=level)).to_le_bytes()).collect();
        let mut splitter = Splitter::default();
        let utterances = sound.chunks(1001).flat_map(|bytes| splitter.hear(bytes));
        utterances.map(|utterance| ((utterance.wav.len() - 44) / 32, utterance.is_whole)).collect()
    }

    #[test]
    fn a_word_between_silences_is_whole_in_a_still_room_and_in_a_noisy_one() {
        for room in [0, 20, 1000] {
            assert_eq!(heard(&[(2000, room), (600, 9000), (2000, room)]), [(1600, true)]);
        }
    }

    #[test]
    fn a_pause_within_a_sentence_does_not_end_it() {
        let sentence = [(600, 20), (400, 9000), (1100, 20), (600, 9000), (1300, 20)];
        assert_eq!(heard(&sentence), [(3100, true)]);
    }

    #[test]
    fn what_began_before_the_microphone_opened_is_not_whole() {
        assert_eq!(heard(&[(700, 9000), (1300, 20)]), [(1200, false)]);
        assert_eq!(heard(&[(300, 20), (600, 9000), (1300, 20)]), [(1400, false)]);
    }

    #[test]
    fn clicks_speeches_and_unfinished_words_are_no_utterances() {
        assert_eq!(heard(&[(1000, 20), (40, 9000), (2000, 20)]), []);
        assert_eq!(heard(&[(1000, 20), (12_000, 9000), (2000, 20)]), []);
        assert_eq!(heard(&[(1000, 20), (600, 9000), (1100, 20)]), []);
    }
}
