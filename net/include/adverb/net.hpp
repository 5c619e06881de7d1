#pragma once

// Includes the network layer: addresses, connections, channels, RPC, rendezvous, the transfer
// engine and the simulation.

#include <adverb/net/address.hpp>
#include <adverb/net/channel.hpp>
#include <adverb/net/channel_budget.hpp>
#include <adverb/net/channel_callbacks.hpp>
#include <adverb/net/channel_control.hpp>
#include <adverb/net/channel_listener.hpp>
#include <adverb/net/connect.hpp>
#include <adverb/net/connection_request.hpp>
#include <adverb/net/grant.hpp>
#include <adverb/net/listener.hpp>
#include <adverb/net/reconnecting_client.hpp>
#include <adverb/net/recv_buf_resp_extra.hpp>
#include <adverb/net/rendezvous.hpp>
#include <adverb/net/rendezvous_client.hpp>
#include <adverb/net/rpc_client.hpp>
#include <adverb/net/rpc_server.hpp>
#include <adverb/net/rpc_stream.hpp>
#include <adverb/net/shared_secret.hpp>
#include <adverb/net/simulation.hpp>
#include <adverb/net/transfer_engine.hpp>
#include <adverb/net/transfer_peer.hpp>
