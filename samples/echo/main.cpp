#include <string>
#include <utility>

#include "common/command_line.hpp"
#include "echo/echo.hpp"

int main(int argc, char** argv) {
  echo::server_options server;
  echo::client_options client;
  const auto serve = [&server](std::string at) { return echo::serve(std::move(at), server); };
  const auto send = [&client](std::string to) { return echo::send(std::move(to), client); };

  sample::command_line line{"adverb-echo", "Sends messages to a server that sends them back."};
  line.add_command("serve", "Serve clients until SIGINT or SIGTERM", serve)
      .cores(server.cores, "How many reactors share the clients")
      .secret_file(server.secret);
  line.add_command("send", "Send messages, and check every reply byte for byte", send)
      .count("--count", client.count, "How many messages to send")
      .size("--size", client.size, adverb::channel_options{}.max_message_bytes,
            "Their size, from 0 to 1GiB")
      .seconds("--timeout", client.timeout, "The limit for connecting, and for each round trip")
      .ip("--from", client.source, "The local address to connect from")
      .secret_file(client.secret);
  return line.run(argc, argv);
}
