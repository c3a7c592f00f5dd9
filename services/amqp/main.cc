#include "lib/rpc/server.h"
#include "services/amqp/service.h"

int main(int argc, char** argv) {
  lockstep::amqp::IdentitiesService service;
  return lockstep::rpc::Main(argc, argv,
                             {.name = "lockstep-amqp",
                              .description = "Issues, repairs and retires RabbitMQ users.",
                              .default_listen = "127.0.0.1:7702",
                              .service_name = lockstep::amqp::v1::Identities::service_full_name()},
                             service);
}
