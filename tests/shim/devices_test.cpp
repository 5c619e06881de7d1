#include <filesystem>
#include <fstream>

#include "shim/raw_verbs.hpp"

namespace adverb::test {
namespace {

constexpr int link_local_index = 1;
constexpr int roce_v1_index = 3;
constexpr int usable_index = 4;

PLAIN_CONFORMANCE_CASE("the GID table has holes, and decoys ahead of the usable entry") {
  const raw_device device{"rxe0"};
  ibv_context* const context = device.context.get();
  const shim::scoped_settings settings{{.gid_gaps = true}};
  ibv_port_attr port{};
  REQUIRE(ibv_query_port(context, 1, &port) == 0);
  CHECK(port.gid_tbl_len == 255);

  ibv_gid_entry entry{};
  REQUIRE(ibv_query_gid_ex(context, 1, link_local_index, &entry, 0) == 0);
  CHECK(entry.gid.raw[0] == 0xfe);
  CHECK(ibv_query_gid_ex(context, 1, 2, &entry, 0) == ENODATA);
  REQUIRE(ibv_query_gid_ex(context, 1, roce_v1_index, &entry, 0) == 0);
  CHECK(entry.gid_type == IBV_GID_TYPE_ROCE_V1);
  REQUIRE(ibv_query_gid_ex(context, 1, usable_index, &entry, 0) == 0);
  CHECK(entry.gid_type == IBV_GID_TYPE_ROCE_V2);
  CHECK(entry.gid.raw[13] == 77);

  ibv_gid gid = entry.gid;
  REQUIRE(ibv_query_gid(context, 1, 2, &gid) == 0);
  CHECK(gid.global.interface_id == 0);
  std::array<ibv_gid_entry, 32> table{};
  REQUIRE(ibv_query_gid_table(context, table.data(), table.size(), 0) >= 4);
  CHECK(table[2].gid_index == roce_v1_index);
  CHECK(table[3].gid_index == usable_index);
}

/// Checks that neither a WRITE from a queue pair with this source GID arrives, nor one to it.
void check_leads_nowhere(int source) {
  raw_end near{"rxe1"};
  raw_end far{"rxe0"};
  REQUIRE(near.connect(far, source, usable_index) == 0);
  REQUIRE(far.connect(near, usable_index, source) == 0);
  CHECK(far.write("in", &near.buffer[8], near.region->rkey) == IBV_WC_RETRY_EXC_ERR);
  CHECK(near.write("out", &far.buffer[8], far.region->rkey) == IBV_WC_RETRY_EXC_ERR);
  CHECK(near.buffer[8] == 0);
  CHECK(far.buffer[8] == 0);
}

PLAIN_CONFORMANCE_CASE("only a usable GID of an active port carries traffic") {
  const shim::scoped_settings settings{{.gid_gaps = true}};
  raw_pair pair{usable_index};
  CHECK(pair.near.write("v2", pair.far.buffer.data(), pair.far.region->rkey) == IBV_WC_SUCCESS);
  CHECK(raw_end{"rxe1"}.connect(pair.far, 2, usable_index) == ENODATA);
  check_leads_nowhere(roce_v1_index);
  const shim::scoped_settings down{"rxe1", {.gid_gaps = true, .port_state = IBV_PORT_DOWN}};
  check_leads_nowhere(usable_index);
}

PLAIN_CONFORMANCE_CASE("one device's port has its own MTU and state") {
  const raw_end near{"rxe1"};
  const raw_end far{"rxe0"};
  const shim::scoped_settings settings{"rxe1",
                                       {.port_mtu = IBV_MTU_512, .port_state = IBV_PORT_INIT}};
  ibv_port_attr port{};
  REQUIRE(ibv_query_port(near.context.get(), 1, &port) == 0);
  CHECK(port.active_mtu == IBV_MTU_512);
  CHECK(port.state == IBV_PORT_INIT);
  REQUIRE(ibv_query_port(far.context.get(), 1, &port) == 0);
  CHECK(port.active_mtu == IBV_MTU_4096);
  CHECK(near.connect(far, 1, 1, IBV_MTU_1024) == EINVAL);
}

PLAIN_CONFORMANCE_CASE("a device can look like EFA, or refuse queries and queue pairs") {
  const raw_device device{"rxe0"};
  std::array<char, 8> memory{};
  ibv_qp_cap capacities{1, 1, 1, 1, 0};
  {
    const shim::scoped_settings efa{"rxe0", {.efa = true}};
    CHECK(device.context->device->transport_type == IBV_TRANSPORT_UNSPECIFIED);
    CHECK(error_of(device.create_qp(capacities)) == EOPNOTSUPP);
    CHECK(error_of(ibv_reg_mr(device.domain.get(), memory.data(), 8, all_rights)) == EOPNOTSUPP);
    CHECK(device.register_memory(memory, IBV_ACCESS_LOCAL_WRITE)->length == 8);
  }
  CHECK(device.context->device->transport_type == IBV_TRANSPORT_IB);
  const shim::scoped_settings broken{{.query_error = EIO, .queue_pair_error = EPERM}};
  ibv_device_attr_ex attributes{};
  CHECK(ibv_query_device(device.context.get(), &attributes.orig_attr) == EIO);
  CHECK(ibv_query_device_ex(device.context.get(), nullptr, &attributes) == EIO);
  CHECK(error_of(device.create_qp(capacities)) == EPERM);
}

PLAIN_CONFORMANCE_CASE("a fake sysfs gives a device a PCI address and a NUMA node") {
  namespace fs = std::filesystem;
  const raw_device device{"rxe0"};
  const auto word_in = [](const fs::path& file) {
    std::string word;
    std::ifstream{file} >> word;
    return word;
  };
  {
    const shim::fake_sysfs sysfs{"rxe0", "0000:3b:00.1", 1, "2-3"};
    const fs::path folder = device.context->device->ibdev_path;
    CHECK(fs::read_symlink(folder / "device").filename().string() == "0000:3b:00.1");
    CHECK(word_in(folder / "device/numa_node") == "1");
    CHECK(word_in(folder / "device/local_cpulist") == "2-3");
    CHECK(fs::exists(folder / "ports/1/state"));
  }
  CHECK(std::string{device.context->device->ibdev_path} == "/sys/class/infiniband/rxe0");
}

}  // namespace
}  // namespace adverb::test
