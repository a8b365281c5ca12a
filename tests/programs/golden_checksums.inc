{0x6ccfc80933abcab0U, 0x0783639af1a37b91U},  // Uncompressed float
{0x506812311e9c5870U, 0x9ae5af646e4b560aU},  // Uncompressed double
{0x16af9899f5fbcddfU, 0x181e5ef6c92da6a1U},  // Fp16 float
{0x6deee914e595ebb5U, 0x4c5144f346d23587U},  // Fp16 double
{0xddee7ffc62c68e68U, 0x0f1d1e36da9525dfU},  // Bf16 float
{0x83d32fcbea9e48c0U, 0x167c229cd490789bU},  // Bf16 double
{0xfebc0982cee7d8dcU, 0x91d084c179cb6202U},  // BlockQuantizer(bits=2, rounding=subtractive, seed=11) float
{0x90f868824d2cd9f4U, 0x88a5c7288154fd52U},  // BlockQuantizer(bits=2, rounding=subtractive, seed=11) double
{0xb1b6fdb403ac75b3U, 0x2b5003e023ba629bU},  // BlockQuantizer(bits=2, rounding=stochastic, seed=11) float
{0x7e8fd271ca040e1dU, 0x56a1985814c0d707U},  // BlockQuantizer(bits=2, rounding=stochastic, seed=11) double
{0xca5fe952117b891bU, 0xbf7e533e4fa766afU},  // BlockQuantizer(bits=2, rounding=nearest, seed=11) float
{0x5cf2172a1e0a3289U, 0x691f6e579e14afdbU},  // BlockQuantizer(bits=2, rounding=nearest, seed=11) double
{0xb143e4aa0f9e1bc5U, 0x137bd6a1aedc4230U},  // BlockQuantizer(bits=4, rounding=subtractive, seed=11) float
{0x6f9a6162d9f0b621U, 0xf873bee6f5f35de7U},  // BlockQuantizer(bits=4, rounding=subtractive, seed=11) double
{0x475450cd1010fdd7U, 0xd9d62c0807dd181fU},  // BlockQuantizer(bits=4, rounding=stochastic, seed=11) float
{0x2d0dbc3a036a0ab2U, 0x690d1362da1ec5ccU},  // BlockQuantizer(bits=4, rounding=stochastic, seed=11) double
{0x5dedd7bf6fc15b34U, 0xd05f80bedbd43623U},  // BlockQuantizer(bits=4, rounding=nearest, seed=11) float
{0xe1615217736f11e8U, 0x9b1240ab9bd9e080U},  // BlockQuantizer(bits=4, rounding=nearest, seed=11) double
{0xbb325768bbda2c4bU, 0xef3689757ee333c8U},  // BlockQuantizer(bits=8, rounding=subtractive, seed=11) float
{0x625206307a34a176U, 0x39650ca0e696fd1aU},  // BlockQuantizer(bits=8, rounding=subtractive, seed=11) double
{0x7857c87a7212e5a9U, 0x5b1f481c104a3611U},  // BlockQuantizer(bits=8, rounding=stochastic, seed=11) float
{0xeec2c16b7fe8cda6U, 0x4804f1a5cd93868aU},  // BlockQuantizer(bits=8, rounding=stochastic, seed=11) double
{0x496676ad928e45ecU, 0x87263e6134d56fe2U},  // BlockQuantizer(bits=8, rounding=nearest, seed=11) float
{0x407d801f243be247U, 0x7b6d71ac052bdc19U},  // BlockQuantizer(bits=8, rounding=nearest, seed=11) double
{0x2e65fbe41c585efdU, 0xd2b8639807348e07U},  // GlobalQsgd(bits=4, dithering=linear, norm=max, seed=11) float
{0x3e7e442f6a3f33b7U, 0xc4f22541da4c7307U},  // GlobalQsgd(bits=4, dithering=linear, norm=max, seed=11) double
{0x83c21e938236c786U, 0x995af90f16ffc62cU},  // GlobalQsgd(bits=4, dithering=linear, norm=l2, seed=11) float
{0xbb663b3d309ea854U, 0xb6f47613d44374c6U},  // GlobalQsgd(bits=4, dithering=linear, norm=l2, seed=11) double
{0xda6f14b6d38d64dcU, 0x0c4209517de3a13eU},  // GlobalQsgd(bits=4, dithering=exponential, norm=max, seed=11) float
{0xc28908d610922961U, 0xd0bba73cc13092d8U},  // GlobalQsgd(bits=4, dithering=exponential, norm=max, seed=11) double
{0xe22f1eaf84c92747U, 0x55bf33e208afa013U},  // GlobalQsgd(bits=4, dithering=exponential, norm=l2, seed=11) float
{0x47423b6e6471e660U, 0xefc700ed70c08af1U},  // GlobalQsgd(bits=4, dithering=exponential, norm=l2, seed=11) double
{0x5988fec78a0b6080U, 0x9c77ede97ba629ebU},  // GlobalQsgd(bits=8, dithering=linear, norm=max, seed=11) float
{0x0a7215e68a83e3aaU, 0xdd970ff10af052f5U},  // GlobalQsgd(bits=8, dithering=linear, norm=max, seed=11) double
{0xb09b75fe09575138U, 0x91d63a320af138fcU},  // GlobalQsgd(bits=8, dithering=linear, norm=l2, seed=11) float
{0x5753492764d818ecU, 0x9b0dcd8b0b1f755fU},  // GlobalQsgd(bits=8, dithering=linear, norm=l2, seed=11) double
{0xbcf762d35e49c6bbU, 0x5e38a9bc87b19653U},  // GlobalQsgd(bits=8, dithering=exponential, norm=max, seed=11) float
{0x7f19d425f041fe76U, 0x4fe23b37bad1d102U},  // GlobalQsgd(bits=8, dithering=exponential, norm=max, seed=11) double
{0x84004862a2daae09U, 0x362cac19790870bdU},  // GlobalQsgd(bits=8, dithering=exponential, norm=l2, seed=11) float
{0x380fa3374d1031d7U, 0x42b3e248c98d1535U},  // GlobalQsgd(bits=8, dithering=exponential, norm=l2, seed=11) double
{0x22e640484ea5ecd1U, 0xa64fbf2a595d70e9U},  // GlobalQsgd(bits=16, dithering=linear, norm=max, seed=11) float
{0x37803b20778fc351U, 0x1d460b423e52c5a2U},  // GlobalQsgd(bits=16, dithering=linear, norm=max, seed=11) double
{0xdc5f04df95f629edU, 0xf3dfd4efb24e4a49U},  // GlobalQsgd(bits=16, dithering=linear, norm=l2, seed=11) float
{0x882d4d356b167c52U, 0xfb4147bf76ca8646U},  // GlobalQsgd(bits=16, dithering=linear, norm=l2, seed=11) double
{0x335b8fc5785399b3U, 0x5e38a9bc87b19653U},  // GlobalQsgd(bits=16, dithering=exponential, norm=max, seed=11) float
{0x556655f38012a2e2U, 0x4fe23b37bad1d102U},  // GlobalQsgd(bits=16, dithering=exponential, norm=max, seed=11) double
{0x447b0dee90e8b199U, 0x362cac19790870bdU},  // GlobalQsgd(bits=16, dithering=exponential, norm=l2, seed=11) float
{0x4d27e95acb8518c7U, 0x42b3e248c98d1535U},  // GlobalQsgd(bits=16, dithering=exponential, norm=l2, seed=11) double
{0xf006610a2cc31fa8U, 0x38944a5fe23563a8U},  // ErrorBounded(absolute=0.01) float
{0x2206f34e8faf23e7U, 0x443dc2cc8707c5dcU},  // ErrorBounded(absolute=0.01) double
{0xea32ff1b6fbf4b33U, 0x651054fdc359629cU},  // ErrorBounded(relative=0.001) float
{0x8055f23260fc7974U, 0xa2e4a8f9c5142587U},  // ErrorBounded(relative=0.001) double
{0x20509e5b9c7626f9U, 0x38944a5fe23563a8U},  // ErrorBounded(absolute=0.01, effort=compact) float
{0x422ca23062e4706fU, 0x443dc2cc8707c5dcU},  // ErrorBounded(absolute=0.01, effort=compact) double
{0x6b6c0ea7493aedd3U, 0x651054fdc359629cU},  // ErrorBounded(relative=0.001, effort=compact) float
{0xe2e30b3ad2339d5eU, 0xa2e4a8f9c5142587U},  // ErrorBounded(relative=0.001, effort=compact) double
{0xee83b6e054300fdaU, 0x57395bf81eecee53U},  // FrequencyAware(cold=0.08) float
{0xcf00281a9d246f45U, 0x36731668e0dc1cf8U},  // FrequencyAware(cold=0.08) double
{0xccddacb6687e2947U, 0x57395bf81eecee53U},  // FrequencyAware(cold=0.08, effort=compact) float
{0x4012fb23895dfcbeU, 0x36731668e0dc1cf8U},  // FrequencyAware(cold=0.08, effort=compact) double
{0x29bc2cdd399b1dd8U, 0x6c05a462bd5d01c8U},  // Signs float
{0x9e6865cfa7ff56bfU, 0xedaa42715d0f24c8U},  // Signs double
{0xe494c5e98664d4ffU, 0x89e5f0da83b4f2b7U},  // SparseQsgd(levels=40, seed=0) float
{0xb7969aed2e82a08bU, 0xdbfa121d86a65e3bU},  // SparseQsgd(levels=40, seed=0) double
{0x0000000000000000U, 0x1f470ccf2725c023U},  // ErrorFeedback(Hadamard(BlockQuantizer(bits=4, rounding=subtractive, seed=0), block=512, seed=0)) float
{0x0000000000000000U, 0x2e4fc86bb5357bb8U},  // ErrorFeedback(Hadamard(BlockQuantizer(bits=4, rounding=subtractive, seed=0), block=512, seed=0)) double
{0x0000000000000000U, 0x348fe60e50c2991aU},  // ErrorFeedback(TopK(fraction=0.1)) float
{0x0000000000000000U, 0x914c8f1e9ec46305U},  // ErrorFeedback(TopK(fraction=0.1)) double
{0x0000000000000000U, 0x80d2200d172f8ae7U},  // ErrorFeedback(LowRank(rank=5, seed=0)) float
{0x0000000000000000U, 0x323cd7b70e2d0cd0U},  // ErrorFeedback(LowRank(rank=5, seed=0)) double
{0x878d6b3eaefe6fd2U, 0x967b64b053b3e2fbU},  // ErrorBounded(relative=0.001) float trips
{0x280c833788039202U, 0xd5015fee11d906bcU},  // ErrorBounded(relative=0.001) double trips
{0xd9a808ef66f08489U, 0xf51bbe9d83142479U},  // ErrorBounded(relative=1e-06) float trips
{0x2d1ceae5ddd857cdU, 0x9f0da93070456921U},  // ErrorBounded(relative=1e-06) double trips
{0x485f114cd30ba041U, 0x017d7c60b7f92ecaU},  // ErrorBounded(psnr=50) float trips
{0x604e14f6892fefd1U, 0x75fcd709df573ac6U},  // ErrorBounded(psnr=50) double trips
{0x5a6387e255bbd8e7U, 0xba6bff46cc34cef4U},  // ErrorBounded(absolute=0.5, effort=compact) float tile
{0x6ccfc80933abcab0U, 0x0783639af1a37b91U},  // Fp32 float
{0x8c2fbe82a8517847U, 0x8a2953267e9564bbU},  // Fp32 double
{0xe5010d8c90c9d989U, 0xcaed93b6c8b16e6fU},  // Lossless float
{0xe1702801b3e5886aU, 0xf42e3fbe2be9b842U},  // Lossless double
{0xd147363e37238529U, 0x9ccbc762d698bec7U},  // AdaptiveQuantizer(bits=4.25, seed=11, group=65536) float
{0x301965554be8bdefU, 0x0599b06b182ceaf0U},  // AdaptiveQuantizer(bits=4.25, seed=11, group=65536) double
{0x0773efa7b1f1b140U, 0x8141b4917194b365U},  // AdaptiveQuantizer(bits=1.75, seed=0, group=1024) float
{0x7070ebacee7e676eU, 0x80d09c89460eca2cU},  // AdaptiveQuantizer(bits=1.75, seed=0, group=1024) double
{0x1ee0c0287ca56980U, 0xa4f31f2985a659c7U},  // AdaptiveQuantizer(bits=14.9, seed=0, group=4096) float
{0x7e089d2fd15ffad2U, 0x730b9e7e589f52b0U},  // AdaptiveQuantizer(bits=14.9, seed=0, group=4096) double
{0x75fdcbef30905d9fU, 0x59be8241c507c854U},  // NOfM(n=3, m=7) float
{0xd9ca4226355201e9U, 0xee845f71225411adU},  // NOfM(n=3, m=7) double
{0x0000000000000000U, 0xa8e6a2442cd6e6d3U},  // Quantized(NOfM(n=2, m=4), BlockQuantizer(bits=8, rounding=subtractive, seed=0)) float
{0x0000000000000000U, 0x2c865b78a7914c88U},  // Quantized(NOfM(n=2, m=4), BlockQuantizer(bits=8, rounding=subtractive, seed=0)) double
{0x20509e5b9c7626f9U, 0x38944a5fe23563a8U},  // ErrorBounded(absolute=0.01, effort=smallest) float
{0x422ca23062e4706fU, 0x443dc2cc8707c5dcU},  // ErrorBounded(absolute=0.01, effort=smallest) double
{0x9175f3ed7c36c3b5U, 0x5201d94cfb97116aU},  // ErrorBounded(relative=0.004, effort=smallest) float hills
{0x9175f3ed7c36c3b5U, 0x8a987ea88ab43a63U},  // ErrorBounded(relative=0.004, effort=smallest) double hills
