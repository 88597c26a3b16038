"""`compile_qnode`: a QNode that is traced once and then runs on the batched simulator.

`qnode` chooses how a call is answered. `signatures` and `guards` say when a trace still holds.
`tracer` records the arithmetic on arguments, `circuit` and `measurements` simulate a traced tape,
and `interfaces` gives the results to NumPy, autograd or torch.
"""
