use std::{pin::pin, sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many slow jobs may run beside each seated one.
const STANDING_PER_SEAT: usize = 16;

/// Limits how many jobs run at once, without letting slow ones hold up the rest: a job that
/// outlasts the patience gives up its seat and carries on standing.
#[derive(Clone)]
pub struct Seats {
    seated: Arc<Semaphore>,
    standing: Arc<Semaphore>,
    patience: Duration,
}

pub struct Seat {
    seats: Seats,
    permit: OwnedSemaphorePermit,
}

impl Seats {
    pub fn new(count: usize, patience: Duration) -> Self {
        Self {
            seated: Semaphore::new(count).into(),
            standing: Semaphore::new(count * STANDING_PER_SEAT).into(),
            patience,
        }
    }

    pub async fn take(&self) -> Seat {
        Seat {
            seats: self.clone(),
            permit: self.seated.clone().acquire_owned().await.expect("the semaphore is never closed"),
        }
    }

    pub async fn run<T>(&self, job: impl Future<Output = T>) -> T {
        self.take().await.run(job).await
    }
}

impl Seat {
    pub async fn run<T>(self, job: impl Future<Output = T>) -> T {
        let mut job = pin!(job);
        let stand_up = async {
            tokio::time::sleep(self.seats.patience).await;
            self.seats.standing.acquire().await
        };
        let _standing = tokio::select! {
            output = &mut job => return output,
            permit = stand_up => permit,
        };
        drop(self.permit);
        job.await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_hanging_job_gives_up_its_seat() {
        let seats = Seats::new(1, Duration::from_millis(10));
        let hanging = seats.take().await.run(std::future::pending::<u8>());
        let answer = tokio::select! {
            answer = hanging => answer,
            answer = seats.run(async { 7 }) => answer,
        };
        assert_eq!(answer, 7);
    }
}
