// Noise with roughly the spectrum of speech, mixed in at a set ratio to the speaker's own level.

const LOW_HZ = 100, HIGH_HZ = 700;
const ASSUMED_SPEECH_POWER = 1e-3, QUIETEST_SPEECH_POWER = 1e-5, SPEECH_OVER_FLOOR = 30;

const powerOf = (samples) => samples.reduce((sum, x) => sum + x * x, 0) / samples.length;

export class NoiseMixer {
  /** In decibels. Infinity adds nothing. */
  snr = Infinity;
  #floor = Infinity;
  #speech = ASSUMED_SPEECH_POWER;
  #heard = 0;
  #low = 0;
  #high = 0;

  mix(samples, sampleRate) {
    this.#track(powerOf(samples));
    if (this.snr === Infinity) return samples;
    const ratio = 10 ** (-this.snr / 10);
    const noise = this.#noise(samples.length, sampleRate);
    const gain = Math.sqrt((ratio * this.#speech) / powerOf(noise));
    // The mixture is kept as loud as the speech was, so that it does not clip.
    const level = 1 / Math.sqrt(1 + ratio);
    return samples.map((sample, index) => level * (sample + gain * noise[index]));
  }

  #track(power) {
    this.#floor = Math.min(1.02 * this.#floor + 1e-10, power);
    if (power < Math.max(SPEECH_OVER_FLOOR * this.#floor, QUIETEST_SPEECH_POWER)) return;
    this.#heard = Math.min(this.#heard + 1, 100);
    this.#speech += (power - this.#speech) / this.#heard;
  }

  #noise(length, sampleRate) {
    const radians = (2 * Math.PI) / sampleRate;
    return new Float32Array(length).map(() => {
      this.#high += radians * HIGH_HZ * (Math.random() - 0.5 - this.#high);
      this.#low += radians * LOW_HZ * (this.#high - this.#low);
      return this.#high - this.#low;
    });
  }
}
