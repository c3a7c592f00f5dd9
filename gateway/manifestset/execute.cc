#include "gateway/manifestset/execute.h"

#include "absl/synchronization/mutex.h"
#include "gateway/manifestset/ask.h"

namespace lockstep::gateway::manifestset {
namespace {

// One run's permission to wait. Once it is taken, it is kept until the run ends. Thread-safe.
class Permit {
 public:
  explicit Permit(std::counting_semaphore<>& permits) : permits_(permits) {}
  ~Permit() {
    if (is_taken_) permits_.release();
  }

  bool Take() {
    const absl::MutexLock lock(mu_);
    is_taken_ = is_taken_ || permits_.try_acquire();
    return is_taken_;
  }

 private:
  std::counting_semaphore<>& permits_;
  absl::Mutex mu_;
  bool is_taken_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace

absl::StatusOr<apply::Report> Executor::Run(const view::ManifestSet& set, apply::Options options,
                                            std::vector<manifest::Document> manifests,
                                            apply::Record& record) {
  Permit permit(permits_);
  if (!IsFailing(set)) options.may_wait = [&permit] { return permit.Take(); };
  const kube::Client account = runtime_.client().As(AccountOf(set));
  apply::Discovery discovery(runtime_.client(), &kinds_);
  return apply::Apply({naming_, account, runtime_.client(), discovery, options, this},
                      std::move(manifests), &record);
}

bool Executor::HasAny(const std::string& ns, const std::string& object) const {
  return !runtime_.secrets().Find(view::BackupsOf(ns, object)).empty();
}

absl::Status Executor::CatchUp(const kube::Key& secret) const {
  return runtime_.secrets().Refresh(secret).status();
}

}  // namespace lockstep::gateway::manifestset
