import pytest
import torch

from mvstride.models import output_head


@pytest.mark.parametrize("chunk", [2, 100])
def test_entropies_and_their_gradient_equal_those_of_the_whole_softmax(monkeypatch, chunk):
    torch.manual_seed(0)
    monkeypatch.setattr(output_head, "CHUNK_LOGITS", chunk * 11)
    head, hidden = torch.nn.Linear(6, 11, bias=False), (3 * torch.randn(7, 6)).requires_grad_()
    targets, weights = torch.randint(11, (7,)), torch.randn(2, 7)
    softmax = torch.distributions.Categorical(logits=head(hidden) / 0.7)
    output_head.add_target_mode(head)
    results = head(hidden, targets, 0.7, True), torch.stack([softmax.log_prob(targets), softmax.entropy()])
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(one, [hidden, head.weight], weights) for one in results))
