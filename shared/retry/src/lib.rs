//! Delays between retries. The only user of the `backoff` crate, which is no longer maintained.

use std::time::Duration;

use backoff::{ExponentialBackoff, ExponentialBackoffBuilder, backoff::Backoff};

/// Delays that double from `first` to `longest`, with 25% jitter, and never run out.
#[derive(Debug)]
pub struct Retry(ExponentialBackoff);

impl Retry {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self::with_jitter(0.25, first, longest)
    }

    /// The same with no jitter, for runs that must be repeatable.
    pub fn without_jitter(first: Duration, longest: Duration) -> Self {
        Self::with_jitter(0.0, first, longest)
    }

    fn with_jitter(jitter: f64, first: Duration, longest: Duration) -> Self {
        Self(
            ExponentialBackoffBuilder::new()
                .with_initial_interval(first)
                .with_max_interval(longest)
                .with_multiplier(2.0)
                .with_randomization_factor(jitter)
                .with_max_elapsed_time(None)
                .build(),
        )
    }

    pub fn next_delay(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(self.0.max_interval)
    }

    /// Starts again from the first delay, after a success.
    pub fn reset(&mut self) {
        self.0.reset();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_longest_and_start_again_after_a_reset() {
        let mut retry = Retry::without_jitter(Duration::from_secs(1), Duration::from_secs(5));
        assert_eq!([(); 5].map(|()| retry.next_delay().as_secs()), [1, 2, 4, 5, 5]);
        retry.reset();
        assert_eq!(retry.next_delay().as_secs(), 1);
    }
}
