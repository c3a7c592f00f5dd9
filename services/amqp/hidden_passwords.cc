#include "services/amqp/hidden_passwords.h"

#include <algorithm>

#include "lib/base/crypto.h"
#include "lib/base/log.h"
#include "lib/base/parallel.h"
#include "services/amqp/reasons.h"

namespace lockstep::amqp {

absl::Status AnswerFromExport(Management& broker, std::span<const PasswordQuestion> questions) {
  if (std::ranges::none_of(questions, &PasswordQuestion::IsOpen)) return absl::OkStatus();
  const absl::StatusOr<PasswordHashes> hashes = broker.ExportPasswordHashes();
  if (ReasonOf(hashes.status()) == kBrokerBusy) return hashes.status();
  if (!hashes.ok()) {
    log::Debug("no definitions export", {{"error", hashes.status().message()}});
    return absl::OkStatus();
  }
  for (const PasswordQuestion& question : questions) {
    const auto hash = hashes->find(question.username);
    if (question.IsOpen() && hash != hashes->end()) question.account->password = hash->second;
  }
  return absl::OkStatus();
}

void AnswerByLogin(Prover& prover, std::span<const PasswordQuestion> questions) {
  ParallelFor(questions.size(), kBrokerConcurrency, [&](size_t i) {
    const PasswordQuestion& question = questions[i];
    if (!question.IsOpen() || question.expected.Reveal().empty()) return;
    Account& account = *question.account;
    const std::string vhost =
        account.permissions.empty() ? "/" : account.permissions.begin()->first;
    const absl::Status outcome = prover.Prove({question.username, question.expected, vhost});
    // The broker looks at the vhost only after it has accepted the password.
    if (outcome.ok() || ReasonOf(outcome) == kVhostRefused) {
      account.password = PasswordHash::Of(question.expected.Reveal(), RandomBytes(4));
    }
    account.password_differs = ReasonOf(outcome) == kLoginRefused;
  });
}

}  // namespace lockstep::amqp
