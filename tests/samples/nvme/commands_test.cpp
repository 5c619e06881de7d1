#include <fcntl.h>

#include <random>

#include "test_host.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("blocks of every transfer size are written where they belong, and read back") {
  test_target target;
  auto use = [&](std::string address) -> task<> {
    host_session host = co_await host_session::open(address);
    std::vector<std::byte> expected = target.contents();
    // Around the sizes of the slot's buffer and of a large one, and the largest.
    for (const std::uint32_t blocks : {1U, 8U, 9U, 256U, 257U, 2047U, 2048U}) {
      CAPTURE(blocks);
      const std::uint64_t first = disk_blocks - blocks - (blocks % 7);
      const std::span<std::byte> data = host.io.data().first(blocks * 512UL);
      fill(data, blocks);
      std::ranges::copy(data, &expected[first * 512]);
      co_await host.io.check_status(host.io.with_data(write_command(first, blocks), blocks * 512),
                                    0);
      CHECK(same(target.contents(), expected));
      std::ranges::fill(host.io.data(), std::byte{});
      co_await host.io.check_status(host.io.with_data(read_command(first, blocks), blocks * 512),
                                    0);
      CHECK(holds(data, blocks));
      CHECK(is_zero(host.io.data().subspan(data.size())));
    }

    fill(host.io.data(), 9);
    const raw_command at_an_offset = write_command(disk_blocks - 1, 1)
                                         .with_data_in_capsule(512)
                                         .with<std::uint64_t>(24, 3584)
                                         .with<std::uint8_t>(51, 0x40);
    const raw_completion forced = co_await host.io.call(at_an_offset, 64 + 4096);
    CHECK(forced.status == 0);
    std::ranges::copy(host.io.data().subspan(3584, 512), expected.end() - 512);
    CHECK(same(target.contents(), expected));
    co_await host.io.check_status(raw_command{0x00, 0xffff'ffff}, 0);
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE("a bad I/O command gets its status, and touches neither the disk nor the host") {
  test_target target;
  auto use = [&](std::string address) -> task<> {
    host_session host = co_await host_session::open(address);
    host_queue& io = host.io;
    std::ranges::fill(io.data(), std::byte{});
    for (const auto make : {read_command, write_command}) {
      const raw_command good = io.with_data(make(0, 8), 4096);
      co_await io.check_status(good.with<std::uint8_t>(0, 0x08), 0x01);
      co_await io.check_status(good.with<std::uint8_t>(0, 0x7f).with_dword(1, 4), 0x01);
      co_await io.check_status(good.with<std::uint8_t>(1, 0x00), 0x02);  // PRPs
      co_await io.check_status(good.with<std::uint8_t>(1, 0x41), 0x02);  // Fused
      co_await io.check_status(good.with_dword(1, 0), 0x0b);
      co_await io.check_status(good.with_dword(1, 2), 0x0b);
      co_await io.check_status(good.with_dword(1, 0xffff'ffff), 0x0b);
      co_await io.check_status(good.with(40, disk_blocks - 7), 0x80);
      co_await io.check_status(good.with(40, UINT64_MAX - 3), 0x80);
      co_await io.check_status(good.with(40, std::uint64_t{1} << 55U), 0x80);
      co_await io.check_status(io.with_data(make(0, 2049), 2049 * 512), 0x02);
      co_await io.check_status(io.with_data(make(0, 8), 4095), 0x0f);
      co_await io.check_status(io.with_data(make(0, 8), 8192), 0x0f);
      co_await io.check_status(good.with(24, UINT64_MAX - 100), 0x02);
      co_await io.check_status(good.with<std::uint8_t>(39, 0x20), 0x11);
    }
    co_await io.check_status(read_command(0, 1).with_data_in_capsule(512), 0x11);
    co_await io.check_status(write_command(0, 1).with_data_in_capsule(512), 0x0f);
    co_await io.check_status(write_command(0, 1).with_data_in_capsule(512).with(24, UINT64_MAX),
                             0x16);
    co_await io.check_status(raw_command{0x00, 2}, 0x0b);
    CHECK(is_zero(io.data()));
    CHECK(holds(target.contents(), 1));

    // Without a whole command, there is no ID to answer to.
    co_await io.send(write_command(0, 1), 63);
    must(co_await io.connection().wait_closed());
    co_await host.admin.check_status(raw_command{0x18}, 0);
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE("only a command that succeeds changes the disk, whichever byte of it is wrong") {
  test_target target;
  auto use = [&](std::string address) -> task<> {
    host_session host = co_await host_session::open(address);
    std::vector<std::byte> expected = target.contents();
    std::minstd_rand random{16};
    std::size_t writes = 0;
    const std::size_t rounds = in_vm() ? 200 : scaled(2000, 200'000);
    for (std::size_t round = 0; round < rounds; ++round) {
      fill(host.io.data().first(4 * kib), round);
      raw_command given = write_command(random() % disk_blocks, 2).with_data_in_capsule(1024);
      // Not the descriptor's type, with which the address could become one that the host lacks.
      if (const std::size_t place = random() % 64; place != 39) {
        given.bytes.at(place) = static_cast<std::byte>(random() >> (random() % 31));
      }
      const raw_completion done = co_await host.io.call(given, 64 + 2048);
      if (done.status != 0 || given.bytes[0] != std::byte{0x01}) continue;
      const auto offset = nvme::load<std::uint64_t>(given.bytes, 24);
      const auto block = nvme::load<std::uint64_t>(given.bytes, 40);
      REQUIRE(block + 2 <= disk_blocks);
      std::ranges::copy(host.io.data().subspan(offset, 1024), &expected[block * 512]);
      ++writes;
    }
    CHECK(writes > rounds / 4);
    CHECK(writes < rounds * 7 / 8);
    CHECK(same(target.contents(), expected));
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE("a read-only disk says so, and refuses writes") {
  test_target target{{}, true};
  auto use = [&](std::string address) -> task<> {
    host_session host = co_await host_session::open(address);
    co_await host.admin.check_status(host.admin.with_data(raw_command{0x06, 1}, 4096), 0);
    CHECK(host.admin.data()[99] == std::byte{1});
    co_await host.io.check_status(host.io.with_data(write_command(0, 1), 512), 0x20);
    co_await host.io.check_status(host.io.with_data(read_command(0, 1), 512), 0);
    co_await host.io.check_status(raw_command{0x00, 1}, 0);
    CHECK(holds(target.contents(), 1));
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE(
    "a file that fails or has shrunk fails the commands that meet that, and no others") {
  test_target target;
  auto use = [&](std::string address) -> task<> {
    host_session host = co_await host_session::open(address);
    REQUIRE(::ftruncate(target.fd(), mib) == 0);
    REQUIRE(::fcntl(target.fd(), F_ADD_SEALS, F_SEAL_GROW) == 0);
    // The second half of each is past the end.
    co_await host.io.check_status(host.io.with_data(read_command(1024, 2048), mib), 0x281);
    co_await host.io.check_status(host.io.with_data(write_command(1024, 2048), mib), 0x280);
    co_await host.io.check_status(host.io.with_data(read_command(0, 2048), mib), 0);
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE("a bad admin command gets its status") {
  test_target target;
  auto use = [&](std::string address) -> task<> {
    host_session host = co_await host_session::open(address);
    host_queue& admin = host.admin;
    std::ranges::fill(admin.data(), std::byte{});
    const raw_command identify = admin.with_data(raw_command{0x06, 1}, 4096);
    const raw_command health = admin.with_data(raw_command{0x02}, 512).with_dword(10, 0x7f'0002);
    co_await admin.check_status(raw_command{0x80}, 0x01);
    co_await admin.check_status(raw_command{0x7f, 5}, 0x01);
    co_await admin.check_status(raw_command{0x7f, 4}.with_dword(11, 0x20), 0x02);
    co_await admin.check_status(raw_command{0x7f, 4}, 0x02);  // CAP has 8 bytes.
    co_await admin.check_status(set_configuration(1).with_dword(11, 0x1c), 0x02);
    co_await admin.check_status(identify.with_dword(10, 0x55), 0x02);
    co_await admin.check_status(identify.with_dword(1, 2), 0x0b);
    co_await admin.check_status(admin.with_data(identify, 4000), 0x0f);
    co_await admin.check_status(health.with<std::uint8_t>(40, 0x70), 0x109);
    co_await admin.check_status(health.with_dword(12, 516), 0x02);
    co_await admin.check_status(health.with(42, UINT32_MAX), 0x02);
    co_await admin.check_status(raw_command{0x0a}.with_dword(10, 0x55), 0x02);
    co_await admin.check_status(raw_command{0x09}.with_dword(10, 0x06), 0x10e);
    co_await admin.check_status(raw_command{0x09}.with_dword(10, 0x8000'0007), 0x10d);
    co_await admin.check_status(raw_command{0x09}.with_dword(10, 7).with_dword(11, 0xffff), 0x02);
    CHECK(is_zero(admin.data()));

    // A log page that is asked for at more than its length is followed by zeros.
    fill(admin.data(), 3);
    co_await admin.check_status(admin.with_data(health.with<std::uint16_t>(42, 2499), 10'000), 0);
    CHECK(admin.data()[3] == std::byte{100});
    CHECK(is_zero(admin.data().subspan(4, 9996)));
    CHECK(admin.data()[10'000] != std::byte{});
  };
  co_await target.serve_during(use);
}

CONFORMANCE_CASE("four event requests stay outstanding, and a fifth is refused") {
  test_target target;
  auto use = [&](std::string address) -> task<> {
    host_queue admin = must(co_await host_queue::open(address, 0, 8));
    co_await admin.start_controller();
    for (int i = 0; i < 4; ++i) co_await admin.send(raw_command{0x0c});
    co_await admin.check_status(raw_command{0x0c}, 0x105);
    for (int i = 0; i < 20; ++i) co_await admin.check_status(raw_command{0x18}, 0);
  };
  co_await target.serve_during(use);
}

}  // namespace
}  // namespace adverb::test
