// Tells ThreadSanitizer how absl::Mutex orders threads, which the prebuilt library cannot. The
// linker sends our calls here (see cmake/sanitizers.cmake), and names the originals __real_*.
//
// A mutex has two addresses: one for what its writers did, and one for its readers. A reader sees
// only the first, so that a write under a reader's lock is still a race.

#include <sanitizer/tsan_interface.h>

#include "absl/synchronization/mutex.h"

#define MUTEX_SYMBOL(prefix, method) __asm__(prefix LOCKSTEP_MUTEX_SYMBOL method)
#define AWAIT "11AwaitCommonERKNS0_9ConditionENS0_24synchronization_internal13KernelTimeoutE"
#define LOCK_WHEN \
  "14LockWhenCommonERKNS0_9ConditionENS0_24synchronization_internal13KernelTimeoutEb"

namespace lockstep::tsan {
namespace {

using Timeout = absl::synchronization_internal::KernelTimeout;

// How many exclusive locks this thread holds. Await() does not say which kind it gives up.
thread_local int exclusive_locks = 0;

void* Readers(absl::Mutex* mu) { return reinterpret_cast<char*>(mu) + 1; }

void Acquire(absl::Mutex* mu, bool exclusive) {
  __tsan_acquire(mu);
  if (exclusive) __tsan_acquire(Readers(mu));
}

void Release(absl::Mutex* mu, bool exclusive) { __tsan_release(exclusive ? mu : Readers(mu)); }

}  // namespace

void RealLock(absl::Mutex* mu) MUTEX_SYMBOL("__real_", "4lockEv");
void RealUnlock(absl::Mutex* mu) MUTEX_SYMBOL("__real_", "6unlockEv");
void RealLockShared(absl::Mutex* mu) MUTEX_SYMBOL("__real_", "11lock_sharedEv");
void RealUnlockShared(absl::Mutex* mu) MUTEX_SYMBOL("__real_", "13unlock_sharedEv");
bool RealAwait(absl::Mutex* mu, const absl::Condition&, Timeout) MUTEX_SYMBOL("__real_", AWAIT);

void Lock(absl::Mutex* mu) MUTEX_SYMBOL("__wrap_", "4lockEv");
void Unlock(absl::Mutex* mu) MUTEX_SYMBOL("__wrap_", "6unlockEv");
void LockShared(absl::Mutex* mu) MUTEX_SYMBOL("__wrap_", "11lock_sharedEv");
void UnlockShared(absl::Mutex* mu) MUTEX_SYMBOL("__wrap_", "13unlock_sharedEv");
bool Await(absl::Mutex* mu, const absl::Condition&, Timeout) MUTEX_SYMBOL("__wrap_", AWAIT);

void Lock(absl::Mutex* mu) {
  RealLock(mu);
  Acquire(mu, /*exclusive=*/true);
  ++exclusive_locks;
}

void Unlock(absl::Mutex* mu) {
  --exclusive_locks;
  Release(mu, /*exclusive=*/true);
  RealUnlock(mu);
}

void LockShared(absl::Mutex* mu) {
  RealLockShared(mu);
  Acquire(mu, /*exclusive=*/false);
}

void UnlockShared(absl::Mutex* mu) {
  Release(mu, /*exclusive=*/false);
  RealUnlockShared(mu);
}

// Whichever thread unlocks the mutex evaluates its waiters' conditions, as a reader.
struct Waiter {
  static bool Eval(Waiter* waiter) {
    absl::Mutex* const mu = waiter->mu;
    Acquire(mu, /*exclusive=*/false);
    __tsan_acquire(waiter);
    const bool holds = waiter->condition->Eval();
    Release(mu, /*exclusive=*/false);
    __tsan_release(waiter);
    return holds;
  }

  absl::Mutex* mu;
  const absl::Condition* condition;
};

bool Await(absl::Mutex* mu, const absl::Condition& condition, Timeout timeout) {
  const bool exclusive = exclusive_locks > 0;
  Waiter waiter{mu, &condition};
  const absl::Condition annotated(&Waiter::Eval, &waiter);
  __tsan_release(&waiter);
  Release(mu, exclusive);
  const bool holds = RealAwait(mu, annotated, timeout);
  Acquire(mu, exclusive);
  __tsan_acquire(&waiter);
  return holds;
}

bool LockWhen(absl::Mutex* mu, const absl::Condition&, Timeout, bool exclusive)
    MUTEX_SYMBOL("__wrap_", LOCK_WHEN);

bool LockWhen(absl::Mutex* mu, const absl::Condition& condition, Timeout timeout, bool exclusive) {
  (exclusive ? Lock : LockShared)(mu);
  return Await(mu, condition, timeout);
}

}  // namespace lockstep::tsan
