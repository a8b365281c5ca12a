// The functions that take counts. calls.cpp includes this once for those of type int, and once for
// MPI 4's large ones, so COUNT and START are the types of a count and of a displacement.

// The calls that can be taken over.

QCOMM_SIZED(Allreduce,
  (const void* in, void* out, COUNT count, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
  (in, out, count, type, op, comm),
  replace(allreduce, comm, [&](const Place& /*place*/) {
    return Arguments{allreduce, comm, {{unless_in_place(in, out), count, type}},
                     {{out, count, type}}, op == MPI_SUM};
  }, call))

QCOMM_SIZED(Reduce_scatter_block,
  (const void* in, void* out, COUNT count, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
  (in, out, count, type, op, comm),
  replace(reduce_scatter, comm, [&](const Place& place) {
    return Arguments{reduce_scatter, comm, place.equal(unless_in_place(in, out), count, type),
                     {{out, count, type}}, op == MPI_SUM};
  }, call))

QCOMM_SIZED(Reduce_scatter,
  (const void* in, void* out, const COUNT* counts, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
  (in, out, counts, type, op, comm),
  replace(reduce_scatter, comm, [&](const Place& place) {
    return Arguments{reduce_scatter, comm,
                     place.unequal(unless_in_place(in, out), counts, type),
                     {{out, counts[place.rank], type}}, op == MPI_SUM};
  }, call))

QCOMM_SIZED(Allgather,
  (const void* in, COUNT in_count, MPI_Datatype in_type, void* out, COUNT out_count,
   MPI_Datatype out_type, MPI_Comm comm),
  (in, in_count, in_type, out, out_count, out_type, comm),
  replace(allgather, comm, [&](const Place& place) {
    const Parts output = place.equal(out, out_count, out_type);
    const Values input =
        in == MPI_IN_PLACE ? place.own_part(output, out_type) : Values{in, in_count, in_type};
    return Arguments{allgather, comm, {input}, output};
  }, call))

QCOMM_SIZED(Allgatherv,
  (const void* in, COUNT in_count, MPI_Datatype in_type, void* out, const COUNT* counts,
   const START* starts, MPI_Datatype out_type, MPI_Comm comm),
  (in, in_count, in_type, out, counts, starts, out_type, comm),
  replace(allgather, comm, [&](const Place& place) {
    const Parts output = place.unequal(out, counts, starts, out_type);
    const Values input =
        in == MPI_IN_PLACE ? place.own_part(output, out_type) : Values{in, in_count, in_type};
    return Arguments{allgather, comm, {input}, output};
  }, call))

QCOMM_SIZED(Bcast,
  (void* data, COUNT count, MPI_Datatype type, int root, MPI_Comm comm),
  (data, count, type, root, comm),
  replace(bcast, comm, [&](const Place& /*place*/) {
    const Parts buffer{{data, count, type}};
    return Arguments{bcast, comm, buffer, buffer, true, root};
  }, call))

QCOMM_SIZED(Alltoall,
  (const void* in, COUNT in_count, MPI_Datatype in_type, void* out, COUNT out_count,
   MPI_Datatype out_type, MPI_Comm comm),
  (in, in_count, in_type, out, out_count, out_type, comm),
  replace(alltoall, comm, [&](const Place& place) {
    const Parts output = place.equal(out, out_count, out_type);
    const Parts input = in == MPI_IN_PLACE ? output : place.equal(in, in_count, in_type);
    return Arguments{alltoall, comm, input, output};
  }, call))

QCOMM_SIZED(Alltoallv,
  (const void* in, const COUNT* in_counts, const START* in_starts, MPI_Datatype in_type, void* out,
   const COUNT* counts, const START* starts, MPI_Datatype out_type, MPI_Comm comm),
  (in, in_counts, in_starts, in_type, out, counts, starts, out_type, comm),
  replace(alltoall, comm, [&](const Place& place) {
    const Parts output = place.unequal(out, counts, starts, out_type);
    const Parts input =
        in == MPI_IN_PLACE ? output : place.unequal(in, in_counts, in_starts, in_type);
    return Arguments{alltoall, comm, input, output};
  }, call))

// The other collectives.

QCOMM_SIZED(Reduce,
  (const void* in, void* out, COUNT count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm),
  (in, out, count, type, op, root, comm),
  observe(reduce, comm, [&](const Place& /*place*/) {
    return Values{unless_in_place(in, out), count, type};
  }, call))

QCOMM_SIZED(Gather,
  (const void* in, COUNT in_count, MPI_Datatype in_type, void* out, COUNT out_count,
   MPI_Datatype out_type, int root, MPI_Comm comm),
  (in, in_count, in_type, out, out_count, out_type, root, comm),
  observe(gather, comm, [&](const Place& /*place*/) {
    return in == MPI_IN_PLACE ? Values{} : Values{in, in_count, in_type};
  }, call))

QCOMM_SIZED(Gatherv,
  (const void* in, COUNT in_count, MPI_Datatype in_type, void* out, const COUNT* counts,
   const START* starts, MPI_Datatype out_type, int root, MPI_Comm comm),
  (in, in_count, in_type, out, counts, starts, out_type, root, comm),
  observe(gather, comm, [&](const Place& /*place*/) {
    return in == MPI_IN_PLACE ? Values{} : Values{in, in_count, in_type};
  }, call))

QCOMM_SIZED(Scatter,
  (const void* in, COUNT in_count, MPI_Datatype in_type, void* out, COUNT out_count,
   MPI_Datatype out_type, int root, MPI_Comm comm),
  (in, in_count, in_type, out, out_count, out_type, root, comm),
  observe(scatter, comm, [&](const Place& place) {
    return place.rank == root ? place.equal(in, in_count, in_type).values : Values{};
  }, call))

QCOMM_SIZED(Scatterv,
  (const void* in, const COUNT* counts, const START* starts, MPI_Datatype in_type, void* out,
   COUNT out_count, MPI_Datatype out_type, int root, MPI_Comm comm),
  (in, counts, starts, in_type, out, out_count, out_type, root, comm),
  observe(scatter, comm, [&](const Place& place) {
    return place.rank == root ? counted(place.unequal(in, counts, starts, in_type))
                              : Values{};
  }, call))

QCOMM_SIZED(Iallreduce,
  (const void* in, void* out, COUNT count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
   MPI_Request* request),
  (in, out, count, type, op, comm, request),
  observe(nonblocking, comm, [&](const Place& /*place*/) {
    return Values{unless_in_place(in, out), count, type};
  }, call))

QCOMM_SIZED(Ibcast,
  (void* data, COUNT count, MPI_Datatype type, int root, MPI_Comm comm, MPI_Request* request),
  (data, count, type, root, comm, request),
  observe(nonblocking, comm, [&](const Place& place) {
    return Values{place.rank == root ? data : nullptr, count, type};
  }, call))

QCOMM_SIZED(Iallgather,
  (const void* in, COUNT in_count, MPI_Datatype in_type, void* out, COUNT out_count,
   MPI_Datatype out_type, MPI_Comm comm, MPI_Request* request),
  (in, in_count, in_type, out, out_count, out_type, comm, request),
  observe(nonblocking, comm, [&](const Place& /*place*/) {
    return in == MPI_IN_PLACE ? Values{nullptr, out_count, out_type}
                              : Values{in, in_count, in_type};
  }, call))

QCOMM_SIZED(Ialltoall,
  (const void* in, COUNT in_count, MPI_Datatype in_type, void* out, COUNT out_count,
   MPI_Datatype out_type, MPI_Comm comm, MPI_Request* request),
  (in, in_count, in_type, out, out_count, out_type, comm, request),
  observe(nonblocking, comm, [&](const Place& place) {
    return in == MPI_IN_PLACE ? place.equal(out, out_count, out_type).values
                              : place.equal(in, in_count, in_type).values;
  }, call))

QCOMM_SIZED(Ialltoallv,
  (const void* in, const COUNT* in_counts, const START* in_starts, MPI_Datatype in_type, void* out,
   const COUNT* counts, const START* starts, MPI_Datatype out_type, MPI_Comm comm,
   MPI_Request* request),
  (in, in_counts, in_starts, in_type, out, counts, starts, out_type, comm, request),
  observe(nonblocking, comm, [&](const Place& place) {
    return counted(in == MPI_IN_PLACE ? place.unequal(out, counts, starts, out_type)
                                      : place.unequal(in, in_counts, in_starts, in_type));
  }, call))

// Point-to-point calls.

QCOMM_SIZED(Send,
  (const void* in, COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm),
  (in, count, type, peer, tag, comm),
  observe(point_to_point, [&] { return outgoing(in, count, type, peer); }, call))

QCOMM_SIZED(Ssend,
  (const void* in, COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm),
  (in, count, type, peer, tag, comm),
  observe(point_to_point, [&] { return outgoing(in, count, type, peer); }, call))

QCOMM_SIZED(Rsend,
  (const void* in, COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm),
  (in, count, type, peer, tag, comm),
  observe(point_to_point, [&] { return outgoing(in, count, type, peer); }, call))

QCOMM_SIZED(Bsend,
  (const void* in, COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm),
  (in, count, type, peer, tag, comm),
  observe(point_to_point, [&] { return outgoing(in, count, type, peer); }, call))

QCOMM_SIZED(Isend,
  (const void* in, COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
   MPI_Request* request),
  (in, count, type, peer, tag, comm, request),
  observe(point_to_point, [&] { return outgoing(in, count, type, peer); }, call))

QCOMM_SIZED(Issend,
  (const void* in, COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
   MPI_Request* request),
  (in, count, type, peer, tag, comm, request),
  observe(point_to_point, [&] { return outgoing(in, count, type, peer); }, call))

QCOMM_SIZED(Sendrecv,
  (const void* in, COUNT count, MPI_Datatype type, int peer, int tag, void* out, COUNT out_count,
   MPI_Datatype out_type, int source, int source_tag, MPI_Comm comm, MPI_Status* status),
  (in, count, type, peer, tag, out, out_count, out_type, source, source_tag, comm, status),
  observe(point_to_point, [&] { return outgoing(in, count, type, peer); }, call))

QCOMM_SIZED(Sendrecv_replace,
  (void* in, COUNT count, MPI_Datatype type, int peer, int tag, int source, int source_tag,
   MPI_Comm comm, MPI_Status* status),
  (in, count, type, peer, tag, source, source_tag, comm, status),
  observe(point_to_point, [&] { return outgoing(in, count, type, peer); }, call))

QCOMM_SIZED(Recv,
  (void* out, COUNT count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Status* status),
  (out, count, type, peer, tag, comm, status),
  observe(point_to_point, nothing, call))
