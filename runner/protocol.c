#include "runner/protocol.h"

#include "builder/toolchain.h"

static void transfer_verdict(Wire *wire, Verdict *verdict) {
    wire_string(wire, &verdict->cause);
    wire_string(wire, &verdict->reason);
}

void request_transfer(Wire *wire, void *message) {
    Request *request = message;
    wire_value(wire, request, sizeof *request);
    WIRE_ARRAY(wire, request->closed, request->closed_count);
    wire_string(wire, &request->spec);
    wire_strings(wire, &request->reference_data, request->reference_data_count);
    wire_string(wire, &request->external);
    WIRE_ARRAY(wire, request->new_candidates, request->new_candidate_count);
    for (int i = 0; request->new_candidates && i < request->new_candidate_count; i++) {
        wire_string(wire, &request->new_candidates[i].config);
        wire_string(wire, &request->new_candidates[i].own_case);
        WIRE_ARRAY(wire, request->new_candidates[i].image, request->new_candidates[i].image_bytes);
    }
    WIRE_ARRAY(wire, request->launches, request->launch_count);
    wire_string(wire, &request->diagnosis);
    transfer_verdict(wire, &request->mismatch);
}

void reply_transfer(Wire *wire, void *message) {
    Reply *reply = message;
    wire_value(wire, reply, sizeof *reply);
    target_transfer(wire, &reply->target);
    transfer_verdict(wire, &reply->verdict);
    WIRE_ARRAY(wire, reply->times_us, reply->time_count);
    wire_string(wire, &reply->timer);
    wire_string(wire, &reply->health.throttled);
}
